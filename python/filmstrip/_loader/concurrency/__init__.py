"""What threads share: torch's thread pools, the global random generators, Ctrl-C and exit."""

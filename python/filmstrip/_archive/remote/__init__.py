"""Archives behind URLs: copied whole, or streamed through a cache on the local disk.

`objects` finds and reads files through fsspec, with `retries`; `web` is its file system for HTTP.
`copies` and `streaming` are the two ways to use them. `cache` has their folder and the budgets.

Note [Identity]: ETags and dates may be missing, stale or inconsistent, so none is used. An archive
is known by its header, whose checksums cover every other byte. Each opening reads the header from
the server, and whatever arrives later is checked against it.
"""

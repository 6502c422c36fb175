"""From a dataset to batches on a device.

An `Order` says which samples a batch has, a `Program` how their images are made, and an `Engine`
where. A `Batch` is one under way, and the pass's `Route` holds the functions that it goes through.

Each entry imports only from the entries below it, and tests/loader/test_structure.py checks that.

    prefetcher  `Prefetcher`
    loader      `DataLoader`
    iterator    one pass: keeps the next batches under way, delivers them and counts them
    workers     torch's worker processes, for the user's own code
    route       chooses, once for each pass, how batches are made, assembled and finished
    assemble    from rendered pixels to the user's batch
    options     the loader's arguments, checked and frozen
    order       which samples come next: the samplers, the epoch and the saved state
    catalog     finds the archive and row behind an index of a Subset, ConcatDataset or wrapper
    dataset     `Dataset`
    detail      warns when a transform needs more than an archive built with `--size` has kept
    benzina     the program that `shape` and `filmstrip.operations` make
    streaming   the windowed shuffle, and fetching blocks before their batches are due
    batch       one batch's way through the core: plan, push and pull
    columns     which columns an item has, and their stored values
    device      where decoding and warping run, and the transfer to the training loop
    threads     what threads share: Ctrl-C, the global random generators and torch's thread pools
"""

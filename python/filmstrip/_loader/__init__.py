"""From a dataset to batches on a device.

Each entry imports only from the entries below it, and tests/loader/test_structure.py checks that.

    prefetcher        `Prefetcher`
    loader            `DataLoader`
    accelerate_guard  stops Accelerate from replacing a loader by one that gives wrong batches
    iterator          one pass: delivers the batches and counts them
    batches           from indices to a finished batch, by the pass's `Route`
    options           the loader's arguments, checked and frozen
    order             which samples come next, with which random draws, and where to resume
    buckets           `BucketSampler`
    shares            one rank's part of any sampler, as Accelerate deals it out
    sampler           `Sampler`
    blocks            which of a dataset's samples are neighbours in an archive
    catalog           finds the archive and row behind an index of a Subset or ConcatDataset
    dataset           `Dataset`
    layout            which columns an item has, and whether it is a tuple or a dict
    windows           the windowed shuffle, for streaming
    render            one request to the core: its images, its plan and its columns
    device            where decoding and warping run, and the transfer to the training loop
    concurrency       torch's thread pools, the global random generators, Ctrl-C and exit
"""

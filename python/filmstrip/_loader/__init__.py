"""From a dataset to batches on a device.

A batch passes through these modules in this order:

    sampler, sampling  which images
    epochs, state      with which random draws, and where to resume
    catalog, images    where they are stored
    planning, piece    the transform, as plans for the core
    rendering          push to the core, pull, per-batch steps
    multibuffer        the slots that the core writes
    collation          columns into a batch
    transfer           hand-over to the training loop

Around that way stand:

    dataset, loader, prefetcher     the public classes
    options, recipe, benzina        a loader's arguments, checked and fixed for one pass
    runtime, passes, feeds          what lasts between passes; one pass; its batches under way
    assembly, workers, seeding      the user's own code
    backend, gpu, selfcheck, cuda   where decoding and warping run
    diagnosis, cures, measuring     `filmstrip doctor` and `filmstrip bench`
    rebuilding                      the guard against Accelerate's `prepare`
"""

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

`feeds` keeps several batches under way, `workers` runs the user's own code, and `loader` is the
public face of it all.
"""

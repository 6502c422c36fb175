"""From a dataset to batches on a device.

A batch passes through these modules in this order:

    sampler, epochs    which images, with which random draws
    catalog, images    where they are stored
    piece, rendering   plan, push to the core, pull, finish
    multibuffer        the slots that the core writes
    collation          columns into a batch
    transfer           hand-over to the training loop

`feeds` keeps several batches under way, `workers` runs the user's own code, and `loader` is the
public face of it all.
"""

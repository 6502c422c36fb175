"""Planning: follows a transform over a batch, to find what the warp can do and what remains.

It knows no transform. Each tells a `Trace` what to do, and the result is a `Planned` batch.

trace        records one view of a batch: each operation is fused if it can be, and else queued
folding      builds the warp's plan, and knows what can no longer be fused into it
adjustments  changes of the pixels that many transforms share
steps        what the core does after the warp, as data
planned      the traces of a batch, as the loader renders them
targets      moves masks, maps, boxes and keypoints along a trace
form         the type that a sample has at some point, and its way to and from Python code
tensors      runs steps on tensors that exist already
selfcheck    proves a GPU against the CPU
matrices     homographies for whole batches
"""

"""Making archives, joining them and taking them apart. Nothing here imports torch.

An image's way: sources/ lists it as an item, and annotations/ adds its mask and boxes; survey.py
checks the whole list; jobs.py groups items; a runner has encoding.py turn each job into a chunk
(pixels/, tiling.py, x265.py); staging.py keeps the chunks on disk until building.py writes them as
one archive. kinds.py says how each kind of column is stored. editing.py, merging.py and
extracting.py stand apart, and need no encoder.
"""

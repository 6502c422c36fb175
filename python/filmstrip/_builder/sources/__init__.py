"""Sources: each turns what the user has into items. opening.py picks among them.

A folder, a tar and a zip are each a tree of names (trees.py, containers.py), and only layouts.py
says what a tree's names mean, so the three cannot differ. An image with the files beside it
(sidecars.py), a table's row (tables.py) and a Python sample (python.py) are each a row, and only
rows.py makes an item of a row. coco.py and masks.py add annotations to any source.
"""

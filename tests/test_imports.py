"""Imports run one way, from the user's side of the package down to its plumbing."""

import ast
import graphlib
from pathlib import Path

import filmstrip

ROOT = Path(filmstrip.__file__).parent

# Highest first. A part imports only from the lines below its own.
LAYERS = [
    "__main__",
    "_cli",
    "integrations _folder",
    "_loader _builder",
    "_program recipes operations",
    "_adapters",
    "transforms",
    "_planning",
    "_archive",
]
# What every layer may use, and which uses no layer: all the other modules at the top.
DEPTH = {part: depth for depth, line in enumerate(LAYERS) for part in line.split()}
DEPTH["_native"] = DEPTH["_archive"]  # opens the core for archives, and `_archive.decode` uses it
TRANSFORMS = {"_adapters", "transforms", "_planning", "recipes"}


def name_of(path):
    return tuple(
        part for part in path.relative_to(ROOT).with_suffix("").parts if part != "__init__"
    )


MODULES = {name_of(path): path for path in ROOT.rglob("*.py") if path != ROOT / "__init__.py"}


def imports(path):
    """The package's modules that a file imports, anywhere in it but for its annotations."""
    statements = ast.parse(path.read_text()).body
    run = [
        each
        for each in statements
        if getattr(getattr(each, "test", 0), "id", "") != "TYPE_CHECKING"
    ]
    for node in ast.walk(ast.Module(run, [])):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                package, *parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(
                    "."
                )
                while parts and tuple(parts) not in MODULES:
                    parts.pop()
                if package == "filmstrip" and parts:
                    yield tuple(parts)


GRAPH = {module: set(imports(path)) - {module} for module, path in MODULES.items()}
EDGES = [(module, other) for module, others in GRAPH.items() for other in others]


def test_every_folder_has_a_layer():
    assert {module[0] for module in MODULES if len(module) > 1} <= DEPTH.keys()
    assert DEPTH.keys() <= {module[0] for module in MODULES}
    assert (("_program",), ("_adapters",)) in EDGES


def test_each_layer_imports_only_from_those_below_it():
    def is_upward(part, other):
        together = part == other or {part, other} == {"_native", "_archive"}
        return not together and DEPTH[other] <= DEPTH.get(part, len(LAYERS))

    upward = [
        (module, other)
        for module, other in EDGES
        if other[0] in DEPTH and is_upward(module[0], other[0])
    ]
    assert upward == []


def test_the_loader_knows_transforms_by_one_module():
    """`device` also has a GPU prove its steps, which are part of planning."""
    known = {other for module, other in EDGES if module[0] == "_loader" and "device" not in module}
    assert {other for other in known if other[0] in {"_program", *TRANSFORMS}} == {("_program",)}


def test_the_builder_knows_no_transforms():
    known = {other[0] for module, other in EDGES if module[0] == "_builder"}
    assert not known & {"_program", *TRANSFORMS}


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(GRAPH).prepare()


def test_no_folders_import_each_other_in_a_circle():
    """A folder's own modules may stand above or below the folders within it."""
    sorter = graphlib.TopologicalSorter()
    for module, other in EDGES:
        first, second = (MODULES[each].parent for each in (module, other))
        if not (first.is_relative_to(second) or second.is_relative_to(first)):
            sorter.add(first, second)
    sorter.prepare()

"""The loader's imports run one way, and what it borrows from inside other libraries is there."""

import ast
import graphlib
import inspect
import re
from pathlib import Path

import pytest
import torch

import filmstrip._loader
from filmstrip._loader import threads

FOLDER = Path(filmstrip._loader.__file__).parent
LAYERS = re.findall(r"^    (\w+) ", filmstrip._loader.__doc__, re.MULTILINE)


def imports(path):
    """The loader's modules that a file imports, anywhere in it, as tuples of names."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                while parts[:2] == ["filmstrip", "_loader"]:
                    if FOLDER.joinpath(*parts[2:]).with_suffix(".py").exists():
                        yield tuple(parts[2:])
                        break
                    parts.pop()


GRAPH = {
    path.relative_to(FOLDER).with_suffix("").parts: set(imports(path))
    for path in FOLDER.rglob("*.py")
    if path != FOLDER / "__init__.py"
}


def test_each_layer_imports_only_from_those_below_it_in_the_map():
    assert {module[0] for module in GRAPH} == set(LAYERS)
    assert ("order", "schedule") in GRAPH["iterator",]
    upward = [
        (module, other)
        for module, others in GRAPH.items()
        for other in others
        if LAYERS.index(other[0]) < LAYERS.index(module[0])
    ]
    assert upward == []


def test_no_imports_run_in_a_circle():
    graphlib.TopologicalSorter(GRAPH).prepare()


@pytest.mark.parametrize("folder", ["transforms", "_archive", "_builder"])
def test_the_loader_is_not_imported_from_below(folder):
    paths = (FOLDER.parent / folder).rglob("*.py")
    assert [path.name for path in paths if any(imports(path))] == []


def test_torchs_worker_iterator_has_the_private_parts_that_workers_py_uses():
    source = inspect.getsource(torch.utils.data.dataloader._MultiProcessingDataLoaderIter)
    for part in ("def _shutdown_workers(", "if not self._shutdown:", "DataLoader timed out"):
        assert part in source, f"torch {torch.__version__} has changed"


def test_torch_has_the_private_helpers_that_the_loader_imports():
    assert callable(torch._utils.ExceptionWrapper.reraise)
    collate = torch.utils.data._utils.collate
    assert "collate_fn_map" in inspect.signature(collate.collate).parameters
    assert torch.Tensor in collate.default_collate_fn_map


def test_torchs_thread_pools_have_the_setters_that_one_thread_calls():
    assert hasattr(threads._TORCH, "omp_set_num_threads") == torch.backends.openmp.is_available()
    assert hasattr(threads._TORCH, "MKL_Set_Num_Threads_Local") == torch.backends.mkl.is_available()


def test_accelerate_reads_collate_fn_from_the_module_that_the_guard_watches():
    module = pytest.importorskip("accelerate.data_loader")
    assert module.prepare_data_loader.__module__ == "accelerate.data_loader"
    assert "getattr(dataloader, k" in inspect.getsource(module.prepare_data_loader)
    assert "collate_fn" in module._PYTORCH_DATALOADER_KWARGS

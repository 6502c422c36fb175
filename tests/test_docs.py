"""Runs the Python blocks of each page, top to bottom, and checks the links and the public names."""

import inspect
import re
import shutil
from pathlib import Path

import pytest

import filmstrip
from support.archives import build, write_annotations, write_class_folder

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md")])


def blocks(page):
    """Each is padded, so that a traceback gives its line in the page."""
    text = page.read_text()
    for match in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        yield "\n" * text.count("\n", 0, match.start(1)) + match[1]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    photos = write_class_folder(folder / "photos", 12)
    shutil.copy(build(photos, folder / "train.arrow"), folder / "val.arrow")
    build(photos, folder / "segmentation.arrow", **write_annotations(photos, folder))
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(blocks(page))], ids=lambda page: page.stem
)
def test_the_code_runs(page, examples, tmp_path, monkeypatch):
    monkeypatch.setenv("FILMSTRIP_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "work"))
    namespace = {"__name__": "__docs__"}
    for block in blocks(page):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_public_name_and_argument_is_in_the_reference():
    text = (ROOT / "docs/api.md").read_text()
    names = set(filmstrip.__all__)
    for kind in (filmstrip.Dataset, filmstrip.DataLoader, filmstrip.Sampler, filmstrip.Prefetcher):
        names |= set(inspect.signature(kind).parameters)
    for kind in (filmstrip.Dataset, filmstrip.DataLoader):
        names |= {name for name in vars(kind) if not name.startswith("_")}
    names -= {"check_worker_number_rationality"}  # torch's own
    assert [name for name in sorted(names) if not re.search(rf"\b{name}\b", text)] == []

"""Runs the Python blocks of each page, top to bottom, and checks the links and the public names."""

import inspect
import re
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

import filmstrip
from filmstrip._builder.options import Options
from support.archives import build, write_annotations, write_class_folder

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, *sorted(ROOT.glob("docs/internals/*.md"))]


def title(page):
    return str(page.relative_to(ROOT).with_suffix(""))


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


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page))], ids=title)
def test_the_code_runs(page, examples, tmp_path, monkeypatch):
    monkeypatch.setenv("FILMSTRIP_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "work"))
    namespace = {"__name__": "__docs__"}
    for block in blocks(page):
        exec(compile(block, page, "exec"), namespace)


def leads_somewhere(page, link):
    target, _, anchor = link.partition("#")
    path = page.parent / target if target else page
    if not anchor or not path.exists():
        return path.exists()
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_the_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]*)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(page, link)] == []


def missing(names, text):
    return [name for name in sorted(names) if not re.search(rf"(?<!\w){name}\b", text)]


def test_every_public_name_and_argument_is_in_the_reference():
    names = set(filmstrip.__all__)
    for name in filmstrip.__all__:
        value = getattr(filmstrip, name)
        if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
            names |= set(inspect.signature(value).parameters)
    for kind in (filmstrip.Dataset, filmstrip.DataLoader):
        names |= {name for name in vars(kind) if not name.startswith("_")}
    names -= {"check_worker_number_rationality"}  # torch's own
    names -= {option.name for option in fields(Options)}  # they are given as flags
    assert missing(names, (ROOT / "docs/api.md").read_text()) == []


def test_every_transform_and_flag_of_build_is_in_the_manual():
    modules = (filmstrip.transforms, filmstrip.recipes, filmstrip.operations)
    names = {name for module in modules for name in module.__all__}
    flagged = (option for option in fields(Options) if option.metadata["flag"] is not False)
    names |= {"--" + option.name.replace("_", "-") for option in flagged}
    assert missing(names, "".join(page.read_text() for page in MANUAL)) == []

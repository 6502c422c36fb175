"""CSV, TSV, JSON Lines and Parquet, clean and as spreadsheets save them."""

import json
import unicodedata
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import filmstrip
from support.building import pictures, write_folder

NAMES = ["img/é.png", "img/b.png", "img/c.png"]
CLEAN = """\
path,label,weight,day,ok,code
img/é.png,12,0.5,2024-02-01,true,01
img/b.png,007,2,2024-02-02,false,02
img/c.png,12,,2024-02-03,true,10
"""
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf16 unmarked": CLEAN.encode("utf-16-be"),
    "utf32": CLEAN.encode("utf-32"),
    "windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode(),
    "dos": CLEAN.encode() + b"\x1a",
    "semicolons": CLEAN.replace(",", ";").replace("0.5", "0,5").encode(),
    "sep line": f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
    "title": f"Our photos, spring,,,,\n,,,,,\n{CLEAN}".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "trailing commas": CLEAN.replace("\n", ",,\n").encode(),
    "capitals": CLEAN.replace("path,label", "File Name,Label").replace("true", "TRUE").encode(),
    "formula": CLEAN.replace("007", '"=""007"""').encode(),
    "decomposed": unicodedata.normalize("NFD", CLEAN).encode(),
}


@pytest.fixture
def manifest(tmp_path):
    write_folder(tmp_path, pictures(NAMES))

    def write(text, name="list.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def test_other_columns_are_kept_and_typed(build, manifest):
    built = build(manifest(CLEAN))
    assert (built.classes, built["label"], built["name"]) == (["007", "12"], [1, 0, 1], NAMES)
    assert built["weight"] == [0.5, 2.0, None]
    assert built["day"] == [date(2024, 2, day) for day in (1, 2, 3)]
    assert (built["ok"], built["code"]) == ([True, False, True], ["01", "02", "10"])
    assert built.shows(range(3))


@pytest.mark.parametrize("way", SAVED)
def test_a_spreadsheets_manifest_gives_the_same_archive(build, manifest, way):
    assert build(manifest(SAVED[way], "saved.csv")).bytes == build(manifest(CLEAN)).bytes


@pytest.mark.parametrize(
    ("encoding", "label"), [("cp1252", "Größe €"), ("cp1251", "кошка"), ("cp932", "猫")]
)
def test_a_code_page_is_never_guessed(build, manifest, encoding, label):
    path = manifest(f"path,label\nimg/b.png,a\nimg/c.png,{label}".encode(encoding))
    with pytest.raises(
        filmstrip.BuildError, match=rf"line 3 .* not UTF-8 .*--encoding.*{encoding}"
    ):
        build(path)
    built = build(path, encoding=encoding)
    assert built.labels == ["a", label]
    assert f"read as {encoding}" in str(built.summary)


def test_a_caption_that_is_cut_inside_a_letter_is_a_fault(build, tmp_path):
    captions = {"a.txt": "thé glacé".encode()[:-1], "b.txt": "thé".encode()}
    built = build(write_folder(tmp_path, pictures(["a.png", "b.png"]) | captions), on_error="skip")
    assert built["txt"] == ["thé"]
    assert "a.txt is not UTF-8 text, or is cut off" in built.summary.skipped[0][1]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("img/b.png 3\nmy photos/day 2.png  0\n", ["3", "0"]),
        (
            "# made by hand\nimg/b.png honey bee\nmy photos/day 2.png Boeing 717",
            ["honey bee", "Boeing 717"],
        ),
        ("path label\nimg/b.png bee\nmy photos/day 2.png cat\n", ["bee", "cat"]),
        ("img/b.png\tn02\t0\t3\t9\t9\nmy photos/day 2.png\tn01\t5\t0\t8\t8\n", ["n02", "n01"]),
        ("img/b.png n02 0 3 9 9\nmy photos/day 2.png n01 5 0 8 8\n", ["n02", "n01"]),
        ("Spring,\n,\nbee,img/b.png\ncat,my photos/day 2.png\n", ["bee", "cat"]),
        ("img/b.png\nmy photos/day 2.png\n", [None, None]),
        ("img/b\nmy photos/day 2\n", [None, None]),
    ],
)
def test_lists_without_a_header(build, manifest, tmp_path, text, labels):
    write_folder(tmp_path, pictures(["my photos/day 2.png"]))
    built = build(manifest(text, "list.txt"))
    assert (built["name"], built.labels) == (["img/b.png", "my photos/day 2.png"], labels)


def test_a_column_without_a_name_is_chosen_by_number(build, manifest):
    built = build(manifest("0\t7\timg/b.png\n1\t2\timg/c.png\n"), label_column="column_2")
    assert (built["label"], built["column_1"]) == ([7, 2], [0, 1])


def test_ids_find_their_images(build, manifest, tmp_path):
    root = write_folder(tmp_path / "train", pictures(["0042.JPG", "42.png", "1.2.3.png"]))
    options = {"path_column": "id", "root": root}
    built = build(manifest("id,label\n42,a\n0042,b\n1.2.3,c\n"), **options)
    assert built["name"] == ["42.png", "0042.JPG", "1.2.3.png"]
    assert build(manifest('{"id": 42}', "list.jsonl"), **options).shows([1])
    write_folder(root, pictures(["42.jpg"]))
    with pytest.raises(filmstrip.BuildError, match=r"line 2 .* 42\.jpg or 42\.png"):
        build(manifest("id\n42\n"), **options)


def test_a_column_named_labels_is_the_label_unless_it_holds_several(build, manifest):
    built = build(manifest("image,labels\nimg/b.png,scab\nimg/c.png,rust\n"))
    assert built.labels == ["scab", "rust"]
    for several in (
        manifest('image,labels\nimg/b.png,"[1, 2]"\n'),
        manifest('{"image": "img/b.png", "labels": [1, 2]}', "list.jsonl"),
    ):
        built = build(several)
        assert built.labels == [None]
        assert "--label-column" in str(built.summary)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.csv", "path,label\nimg/c.png,1,2\nimg/b.png,1\n"),
        ("list.csv", "path,label\nimg/c.png,0.5\nimg/b.png,1\n"),
        ("list.jsonl", '\n{"path": \n{"path": "img/b.png", "label": 1}'),
        ("list.jsonl", '\n{"path": "img/c.png", "label": [1]}\n{"path": "img/b.png", "label": 1}'),
    ],
)
def test_one_faulty_row_can_be_skipped(build, manifest, name, text):
    built = build(manifest(text, name), on_error="skip")
    assert (built["name"], built["label"]) == (["img/b.png"], [1])
    assert ["line 2 of" in reason for _, reason in built.summary.skipped] == [True]


def test_repeated_rows_are_not_called_resumed(build, manifest):
    summary = build(manifest("path\n" + "img/b.png\n" * 8)).summary
    assert (summary.images, summary.resumed) == (8, 0)


def test_what_is_in_doubt_stays_text_and_is_mentioned(build, manifest):
    built = build(manifest("path;count;day;rate\nimg/b.png;12.000;01/02/2024;0.125\n"))
    assert (built["count"], built["day"], built["rate"]) == (["12.000"], ["01/02/2024"], [0.125])
    assert str(built.summary).count("kept as text") == 2


def test_one_cell_that_turns_numbers_into_text_is_mentioned(build, manifest):
    built = build(manifest("path,w,note\nimg/b.png,#DIV/0!,a\nimg/c.png,2,b\nimg/c.png,3,4\n"))
    assert [note for note in built.summary.notes if "kept" in note] == [
        "column 'w' kept as text, as written"
    ]


def test_a_row_of_data_is_not_taken_for_the_header(build, manifest):
    built = build(manifest(",path,kind\n0,img/b.png,image\n1,img/c.png,png\n"))
    assert (built["column_1"], built["kind"]) == ([0, 1], ["image", "png"])


def test_integer_labels_are_ids(build, manifest):
    built = build(manifest("file,class\nimg/b.png,10\nimg/c.png,2\nimg/b.png,\n"))
    assert (built["label"], built.classes[10], len(built.classes)) == ([10, 2, -1], "10", 11)


def test_a_cell_that_turns_ids_into_names_is_mentioned(build, manifest):
    built = build(manifest("file,class\nimg/b.png,10\nimg/c.png,#DIV/0!\nimg/b.png,2\n"))
    assert "names, not ids, since '#DIV/0!'" in str(built.summary)


def test_named_columns_and_root(build, manifest, tmp_path):
    path = manifest("shot\tkind\tlabel\twidth\timage\nb.png\tbee\tx\t9\ty\n", "list.tsv")
    built = build(path, path_column="shot", label_column="kind", root=tmp_path / "img")
    assert (built.classes, built["width"]) == (["bee"], [40])
    assert (built["user_label"], built["user_width"], built["user_image"]) == (["x"], [9], ["y"])
    assert "'width' stored as 'user_width'" in str(built.summary)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "no images"),
        ("img/b.png,1,2,30,20,bee\n", "no header.*column_2 .1.*column_6.*--label-column"),
        ("img/b.png\tA bee sits on a flower.\n", "no header.*path,caption"),
        ("shot,kind\nimg/b.png,bee\n", "--path-column.*'shot', 'kind'"),
        ("path,label\nimg/b.png,bee,wasp\n", "line 2 .* 3 cells"),
        ('path,label\nimg/b.png,"bee\nimg/c.png,cat\n', "line 2 .*quote"),
        ("path,label\nimg/b.png,bee\nimg/x.png,cat\n", r"img/x\.png.*line 3.*--root"),
        ("path,label\nimg/b.png,0.5\n", r"line 2 .*label 0\.5"),
        ("path,a,a\nimg/b.png,1,2\n", "two columns named 'a'"),
    ],
)
def test_a_faulty_manifest_names_the_cause(build, manifest, text, message):
    with pytest.raises(filmstrip.BuildError, match=message):
        build(manifest(text))


def test_json_lines_and_parquet_agree(build, manifest, tmp_path):
    rows = [
        {"path": NAMES[0], "label": "b", "tags": [], "score": 1},
        {"path": NAMES[1], "label": "a", "tags": ["x"], "score": None},
        {"path": NAMES[2], "label": "b", "tags": None, "score": 0.5},
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "list.parquet")
    built = build(manifest("\n\n".join(map(json.dumps, rows)), "list.jsonl"))
    assert (built["label"], built["tags"]) == ([1, 0, 1], [[], ["x"], None])
    assert built["score"] == [1.0, None, 0.5]
    assert build(tmp_path / "list.parquet").table.equals(built.table)
    with pytest.raises(filmstrip.BuildError, match="line 2 of"):
        build(manifest('{"path": "img/b.png"}\n{"path": ', "list.jsonl"))


def test_hugging_face_parquet(build, tmp_path):
    features = {"label": {"_type": "ClassLabel", "names": ["zebra", "ant"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    cells = [{"bytes": data, "path": name} for name, data in pictures("abcdef").items()]
    cells[4]["path"] = None
    table = pa.table(
        {
            "image": cells,
            "label": [1, 0, 1, -1, 0, 0],
            "site": pa.array(list("xyxyxy")).dictionary_encode(),
            "sizes": pa.array([[("k", 1)]] * 6, pa.map_(pa.string(), pa.int8())),
        },
        metadata=metadata,
    )
    (data := tmp_path / "set/data").mkdir(parents=True)
    for number in range(2):
        pq.write_table(table.slice(3 * number, 3), data / f"train-{number}.parquet", 2)
    built = build(tmp_path / "set")
    assert (built.classes, built["label"]) == (["zebra", "ant"], [1, 0, 1, -1, 0, 0])
    assert built["name"] == ["a", "b", "c", "d", "train-1/1", "f"]
    assert (built["site"], built["sizes"][0]) == (list("xyxyxy"), [{"key": "k", "value": 1}])
    assert built.shows(range(6))
    assert build(data / "train-*.parquet", part="3/3").shows([4, 5])
    pq.write_table(table, data / "test-0.parquet")
    with pytest.raises(filmstrip.BuildError, match=r"several splits \(test, train\)"):
        build(tmp_path / "set")

"""Hugging Face's Trainer, Accelerate and timm's loader, in one process."""

import importlib
import inspect
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch

import filmstrip
from filmstrip import ArgumentError, FilmstripWarning, recipes
from support.archives import build, scene
from support.building import pictures, write_folder
from support.libraries import needs

timm = pytest.importorskip("timm.data")
transformers = pytest.importorskip("transformers")
accelerate = pytest.importorskip("accelerate")

from filmstrip.integrations.accelerate import prepare, skip_first_batches  # noqa: E402
from filmstrip.integrations.timm import create_dataset, create_loader  # noqa: E402
from filmstrip.integrations.transformers import Trainer  # noqa: E402

COLUMNS = {"pixel_values": "image", "label": "index", "name": "name", "unused": "homography"}
TIMM = {"input_size": (3, 16, 16), "batch_size": 6, "device": torch.device("cpu"), "num_workers": 0}
TIMM["persistent_workers"] = False


@pytest.fixture(autouse=True)
def _fresh_accelerator():
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()


@pytest.fixture
def _never_indexed(monkeypatch):
    monkeypatch.setattr(filmstrip.Dataset, "__getitem__", lambda *_: pytest.fail("the slow way"))


class Recorder(torch.nn.Linear):
    def __init__(self):
        super().__init__(16, 1)
        self.seen = []

    def forward(self, pixel_values, labels):
        self.seen.append((pixel_values.clone(), labels.clone()))
        return {"loss": super().forward(pixel_values).mean(), "logits": labels * 2}


def make_trainer(archive, folder, arguments=(), **options):
    data = filmstrip.Dataset(archive, recipes.torchvision_v1(16), columns=COLUMNS)
    sizes = {
        "per_device_train_batch_size": 5,
        "per_device_eval_batch_size": 7,
        "num_train_epochs": 2,
    }
    quiet = {"use_cpu": True, "report_to": "none", "disable_tqdm": True}
    settings = transformers.TrainingArguments(folder, **sizes, **quiet, **dict(arguments))
    return Trainer(Recorder(), settings, train_dataset=data, eval_dataset=data, **options)


@pytest.mark.usefixtures("_never_indexed")
@pytest.mark.parametrize(("accumulation", "step", "done"), [(1, 7, 7), (2, 4, 7), (1, 5, 5)])
@needs("torch", "2.6")
def test_the_trainer_resumes_exactly(archive, tmp_path, accumulation, step, done):
    arguments = {"gradient_accumulation_steps": accumulation, "save_steps": step}
    unbroken, resumed = (make_trainer(archive, tmp_path / name, arguments) for name in "ab")
    unbroken.train()
    resumed.train(resume_from_checkpoint=str(tmp_path / "a" / f"checkpoint-{step}"))
    torch.testing.assert_close(resumed.model.seen, unbroken.model.seen[done:], rtol=0, atol=0)
    first, second = torch.cat([labels for _, labels in unbroken.model.seen]).view(2, 24).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == list(range(24))


@pytest.mark.usefixtures("_never_indexed")
def test_the_trainer_evaluates_in_order_and_alike_each_time(archive, tmp_path):
    trainer = make_trainer(archive, tmp_path)
    assert trainer.predict(trainer.eval_dataset).predictions.tolist() == list(range(0, 48, 2))
    assert trainer.evaluate()["eval_loss"] == trainer.evaluate()["eval_loss"]


def test_the_trainer_honours_a_collator_and_a_batch_transform(archive, tmp_path):
    def collate(samples):
        images = torch.stack([sample["pixel_values"] for sample in samples])
        return {"pixel_values": images, "labels": torch.full([len(samples)], len(samples[0]))}

    for options, labels in (
        ({"data_collator": collate}, 2),
        ({"batch_transform": lambda x, y: (x, y * 0)}, 0),
    ):
        trainer = make_trainer(
            archive, tmp_path, {"max_steps": 1, "save_strategy": "no"}, **options
        )
        trainer.train()
        assert trainer.model.seen[0][1].tolist() == [labels] * 5


def shuffled(archive):
    data = filmstrip.Dataset(archive, recipes.torchvision_v1(16))
    return filmstrip.DataLoader(data, batch_size=5, shuffle=True, seed=0, device="cpu")


@pytest.mark.usefixtures("_never_indexed")
def test_accelerate_knows_a_prepared_loaders_last_batch(archive):
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=3)
    loader = prepare(accelerator, shuffled(archive))
    assert accelerator.prepare(loader) is loader
    next(iter(loader))  # a pass that is given up leaves nothing behind
    synced = []
    for _ in loader:
        with accelerator.accumulate():
            synced.append(accelerator.sync_gradients)
    assert synced == [False, False, True, False, True]
    assert not accelerator.gradient_state.in_dataloader


def test_accelerate_saves_a_prepared_loader_and_can_skip(archive, tmp_path):
    expected, accelerator = list(shuffled(archive)), accelerate.Accelerator(cpu=True)
    loader = prepare(accelerator, shuffled(archive))
    torch.testing.assert_close(next(iter(skip_first_batches(loader, 2))), expected[2])
    accelerator.save_state(tmp_path)
    list(loader)
    accelerator.load_state(tmp_path)
    torch.testing.assert_close(list(loader), expected[3:])


def test_accelerates_own_prepare_is_not_silent(archive):
    with pytest.warns(FilmstripWarning, match="filmstrip.integrations.accelerate.prepare"):
        accelerate.Accelerator(cpu=True).prepare(shuffled(archive))


def test_a_prepared_loader_keeps_its_subclasss_methods(archive):
    class Doubling(filmstrip.DataLoader):
        def __iter__(self):
            return (2 * labels for _, labels in super().__iter__())

    loader = Doubling(shuffled(archive).dataset, batch_size=24)
    (labels,) = prepare(accelerate.Accelerator(cpu=True), loader)
    assert labels.tolist() == [2 * label for label in loader.dataset.targets]


@pytest.mark.parametrize(
    ("name", "version"), [("transformers", "4.51.3"), ("accelerate", "0.34.2"), ("timm", "0.9.16")]
)
def test_an_older_release_is_refused_by_name(monkeypatch, name, version):
    monkeypatch.setattr(sys.modules[name], "__version__", version)
    monkeypatch.delitem(sys.modules, f"filmstrip.integrations.{name}")
    with pytest.raises(ImportError, match=f"needs {name} .* or later, not {version}"):
        importlib.import_module(f"filmstrip.integrations.{name}")


def test_transformers_has_and_calls_the_private_names_that_the_trainer_leans_on():
    theirs = transformers.Trainer
    for name in ("get_train_dataloader", "get_eval_dataloader", "get_test_dataloader"):
        assert "self._get_dataloader(" in inspect.getsource(getattr(theirs, name))
    ours = inspect.signature(Trainer._get_dataloader).parameters
    assert list(inspect.signature(theirs._get_dataloader).parameters) == list(ours)
    assert callable(theirs._get_collator_with_removed_columns)
    assert "self._signature_columns =" in inspect.getsource(theirs._set_signature_columns_if_needed)
    hooked = hasattr(theirs, "get_resumed_dataloader")
    call = "= self.get_resumed_dataloader(" if hooked else "= skip_first_batches("
    assert call in Path(inspect.getfile(theirs)).read_text()


def test_accelerate_has_the_private_names_that_prepare_leans_on():
    for name in ("_add_dataloader", "_remove_dataloader"):
        assert callable(getattr(accelerate.state.GradientState, name))
    assert accelerate.state.GradientState().dataloader_references == [None]
    source = inspect.getsource(accelerate.Accelerator.prepare_data_loader)
    assert "_is_accelerate_prepared" in source


@pytest.mark.parametrize("use_prefetcher", [True, False])
def test_timms_evaluation_batches(archive, use_prefetcher):
    options = TIMM | {
        "use_prefetcher": use_prefetcher,
        "mean": (0.5,) * 3,
        "img_dtype": torch.bfloat16,
    }
    ours = create_loader(filmstrip.Dataset(archive), **options)
    theirs = timm.create_loader(filmstrip.Dataset(archive), **options)
    torch.testing.assert_close(list(ours), list(theirs), atol=0.04, rtol=0)


@pytest.mark.usefixtures("_never_indexed")
def test_timms_mixup_can_be_turned_off(archive):
    mixup = timm.FastCollateMixup(num_classes=4, label_smoothing=0)
    options = {"is_training": True, "collate_fn": mixup, "re_prob": 1, "seed": 0}
    loader = create_loader(filmstrip.Dataset(archive), **options, **TIMM)
    for enabled in (True, False):
        loader.mixup_enabled = enabled
        images, targets = map(torch.cat, zip(*loader, strict=True))
        assert (targets.amax(1) < 1).any() == enabled
        assert (images == 0).all(1).any((1, 2)).all()  # erased after the mixing


@pytest.mark.usefixtures("_never_indexed")
def test_timms_augmentation_splits(archive):
    data = timm.AugMixDataset(filmstrip.Dataset(archive), 3)
    options = {
        "is_training": True,
        "num_aug_splits": 3,
        "color_jitter": 0,
        "re_prob": 1,
        "re_split": True,
    }
    images, labels = next(iter(create_loader(data, **options, **TIMM)))
    clean, *erased = images.chunk(3)
    assert labels.equal(labels[:6].repeat(3))
    assert not (clean == 0).all(1).any()
    for split in erased:
        assert (split == 0).any()
        assert ((split - clean).abs().lt(0.02) | (split == 0)).all()


def test_what_only_timm_can_do_is_left_to_it_or_refused(archive):
    with pytest.warns(FilmstripWarning, match="collate_fn needs timm's own"):
        loader = create_loader(
            filmstrip.Dataset(archive), collate_fn=timm.loader.fast_collate, **TIMM
        )
    assert len(list(loader)) == 4
    with pytest.raises(ArgumentError, match="without load_bytes"):
        create_dataset("", archive, load_bytes=True)


FOLDERS = {
    "numbers": [f"{number}/{number}.png" for number in range(12)],
    "case": ["b/1.png", "A/10.png", "A/9.png", "C/x.png"],
    "nested": ["animal/dog/a.png", "animal/cat/b.png", "plant/oak/c.png", "plant/d.png"],
    "no classes": ["10.png", "9.png"],
}


@pytest.mark.parametrize(
    ("layout", "class_map"),
    [*((name, None) for name in FOLDERS), ("nested", {"oak": 5, "cat": 1}), ("case", "map.txt")],
)
def test_timms_reader_gives_the_same_samples(tmp_path, layout, class_map):
    for number, name in enumerate(FOLDERS[layout]):
        (tmp_path / "val" / name).parent.mkdir(parents=True, exist_ok=True)
        scene(20, 20, number).save(tmp_path / "val" / name)
    if class_map == "map.txt":
        (class_map := tmp_path / "map.txt").write_text("C\nb\nA\n")
    build(tmp_path / "val", tmp_path / "val.arrow", qp=None)
    ours, theirs = (
        create("", str(tmp_path), "validation", class_map=class_map)
        for create in (create_dataset, timm.create_dataset)
    )
    assert ours.reader.class_to_idx == theirs.reader.class_to_idx
    assert ours.targets == [label for _, label in theirs.reader.samples]
    assert ours[1][1] == theirs[1][1]
    for basename in (False, True):
        assert ours.filenames(basename) == theirs.filenames(basename)
        assert ours.filename(1, basename) == theirs.filename(1, basename)
    batches = [
        list(create(data, **TIMM))
        for create, data in ((create_loader, ours), (timm.create_loader, theirs))
    ]
    torch.testing.assert_close(*batches, atol=0.04, rtol=0)


def test_a_state_in_the_archives_own_order_resumes_in_it(tmp_path):
    """Release 0.1's `create_dataset` gave a plain Dataset."""
    folder = write_folder(tmp_path / "set", pictures(f"{n}/a.png" for n in range(12)))
    path = build(folder, tmp_path / "a.arrow")
    options = TIMM | {"batch_size": 2, "is_training": True, "seed": 1}
    earlier = create_loader(filmstrip.Dataset(path), **options)
    batches = iter(earlier)
    next(batches)
    resumed = create_loader(create_dataset("", path), **options)
    with pytest.warns(filmstrip.FilmstripWarning, match="class_map"):
        resumed.load_state_dict(earlier.state_dict())
    torch.testing.assert_close(list(resumed), list(batches))


def test_labels_that_no_folder_gave_keep_their_ids(tmp_path):
    path = build([(scene(8, 8), label) for label in (10, 2, 7)], tmp_path / "a.arrow")
    assert create_dataset("", path).targets == filmstrip.Dataset(path).targets


@pytest.mark.parametrize("training", [False, True])
def test_timms_grey_input(class_folder, archive, training):
    options = TIMM | {"input_size": (1, 16, 16)}
    options |= {"is_training": training, "auto_augment": "rand-m9", "re_prob": 0.5}
    data = create_dataset("", archive, input_img_mode="L")
    images, _ = next(iter(create_loader(data, **options)))
    assert images.shape == (6, 1, 16, 16)
    if not training:
        files = timm.create_dataset("", str(class_folder), input_img_mode="L")
        expected, _ = next(iter(timm.create_loader(files, **options)))
        assert (images - expected).abs().mean() < 0.02


@pytest.mark.parametrize("name", ["transformers", "accelerate", "timm"])
def test_the_example_runs(archive, tmp_path, name):
    main = runpy.run_path(Path(__file__).parents[2] / f"examples/train_{name}.py")["main"]
    paths = [shutil.copy(archive, tmp_path / f"{split}.arrow") for split in ("train", "val")]
    places = {
        "timm": [tmp_path, "--model", "test_resnet"],
        "accelerate": paths,
        "transformers": [*paths, "--output", tmp_path / "run"],
    }
    result = main([*map(str, places[name]), "--size", "32", "--batch-size", "8", "--epochs", "2"])
    assert 0 <= result["eval_accuracy"] <= 1 if name == "transformers" else len(result) == 24

"""The warp: the fast kernels against the reference, and the reference against other people's."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional

from filmstrip import ArgumentError, _core
from filmstrip._archive import Archive
from filmstrip._archive.kinds import Codec
from filmstrip._native import open_pipeline
from filmstrip._plan import WARP_DTYPES, Filter, Plan
from support.archives import build, scene
from support.decoders import decode_alone, tiles_of
from support.plans import SIZES, random_plan

KERNELS = pytest.mark.parametrize("kernel", _core.cpu_kernels())


@pytest.fixture(scope="module")
def odd_sizes(tmp_path_factory):
    path = tmp_path_factory.mktemp("warp") / "sizes.arrow"
    archive = Archive(build([scene(*size) for size in SIZES], path))
    assert set(archive.tiles.codecs) == {Codec.H265}
    return archive


@pytest.fixture(scope="module", params=Codec, ids=lambda codec: codec.name)
def each_codec(request, tmp_path_factory):
    """The last image has a reduced level."""
    images, path = [scene(*size) for size in [*SIZES, (531, 520)]], tmp_path_factory.mktemp("warp")
    archive = Archive(build(images, path / "sizes.arrow", lossless=request.param == Codec.LOSSLESS))
    assert set(archive.tiles.codecs) == {request.param}
    return archive


def any_plan(archive, rng, kind):
    """With any filter. Some of the upright ones only move or mirror the pixels."""
    plan = random_plan(archive, rng, kind)
    plan.filter[:] = rng.integers(len(Filter), size=len(plan))
    if kind == "aligned" and rng.random() < 0.2:
        plan.homography[:, :2, :2] = np.sign(plan.homography[:, :2, :2])
        plan.homography[:] = plan.homography.round()
    return plan


def render(archive, rows, plan, kernel, channels_last=False, cache_bytes=0, stats=None):
    """One view, written at an odd address between guard bytes."""
    pipeline = open_pipeline([archive], _core.cpu_backend(0, kernel), cache_bytes=cache_bytes)
    width, height = plan.size[0].tolist()
    memory = torch.full((len(rows) * 3 * height * width + 2,), 77, dtype=plan.dtype)
    out = memory[1:-1]
    view = (plan, width, height, WARP_DTYPES.index(plan.dtype), channels_last, out.data_ptr())
    assert pipeline.push([archive.tiles] * len(rows), rows, [view], memory).pull() == {}
    assert memory[0] == memory[-1] == 77
    if stats is not None:
        stats.update(pipeline.stats())
    if channels_last:
        return out.view(-1, height, width, 3).permute(0, 3, 1, 2)
    return out.view(-1, 3, height, width)


@pytest.mark.parametrize("kernel", _core.cpu_kernels()[:-1])
@pytest.mark.parametrize("kind", ["aligned", "rotated", "perspective"])
def test_fast_kernels_match_the_reference(each_codec, kernel, kind):
    rng, rows = np.random.default_rng(0), range(len(each_codec))
    for _ in range(25):
        plan = any_plan(each_codec, rng, kind)
        fast, reference = (render(each_codec, rows, plan, each) for each in (kernel, "reference"))
        torch.testing.assert_close(fast, reference, atol=0.02, rtol=0)


@KERNELS
@pytest.mark.parametrize("kind", ["aligned", "rotated", "perspective"])
def test_skipping_tiles_changes_no_bit(each_codec, kernel, kind):
    rng, rows = np.random.default_rng(1), range(len(each_codec))
    some, every, spared = {}, {}, 0
    for _ in range(8):
        plan = any_plan(each_codec, rng, kind)
        skipping = render(each_codec, rows, plan, kernel, stats=some)
        whole = render(each_codec, rows, plan, kernel, cache_bytes=2**30, stats=every)
        assert torch.equal(skipping, whole)
        assert every["tiles"] >= some["tiles"]
        spared += every["tiles"] - some["tiles"]
    assert spared > 0


@KERNELS
@pytest.mark.parametrize("dtype", WARP_DTYPES)
@pytest.mark.parametrize("channels_last", [False, True])
def test_types_and_layouts_are_torchs_casts(odd_sizes, kernel, dtype, channels_last):
    rng, rows = np.random.default_rng(2), range(len(odd_sizes))
    for kind, scale in (("aligned", 1), ("rotated", 1.5), ("aligned", 1e-7), ("aligned", 500)):
        plan = random_plan(odd_sizes, rng, kind)
        plan.scale *= scale
        exact = render(odd_sizes, rows, plan, kernel)
        plan.dtype = dtype
        expected = exact.round().clamp(0, 255) if dtype == torch.uint8 else exact
        assert torch.equal(render(odd_sizes, rows, plan, kernel, channels_last), expected.to(dtype))


def stored_ycbcr(archive, row):
    """An image from its tiles, by PyAV and torch alone: (3, H, W), chroma enlarged bilinearly."""
    tile = archive.header.tile_format
    width, height = archive.sizes[row].tolist()
    transposed = archive.array("transposed")[row]
    columns = -(-(height if transposed else width) // tile.width)
    tiles = [decode_alone(tile, each) for each in tiles_of(archive, row)]
    planes = []
    for plane, step in enumerate((1, 2, 2)):
        grid = [
            [t[plane] for t in tiles[at : at + columns]] for at in range(0, len(tiles), columns)
        ]
        whole = np.block(grid).T if transposed else np.block(grid)
        whole = torch.tensor(whole[: -(-height // step), : -(-width // step)]).float()[None, None]
        whole = torch.nn.functional.interpolate(whole, scale_factor=step, mode="bilinear")
        planes.append(whole[0, 0, :height, :width])
    return torch.stack(planes)


@KERNELS
def test_the_identity_gives_the_tiles_as_another_reader_sees_them(odd_sizes, kernel):
    assert set(odd_sizes.array("transposed")) == {False, True}
    for row in range(len(odd_sizes)):
        plan = Plan.identity(odd_sizes.sizes[[row]])
        plan.dtype = torch.float32
        expected = stored_ycbcr(odd_sizes, row)
        pixels = expected.round().byte().permute(1, 2, 0).contiguous().numpy()
        rgb = Image.frombytes("YCbCr", SIZES[row], pixels.tobytes()).convert("RGB")
        ours = render(odd_sizes, [row], plan, kernel)[0]
        assert (ours - functional.pil_to_tensor(rgb)).abs().max() < 2.5  # PIL's rounding
        plan.colour[:] = np.eye(3, 4)
        torch.testing.assert_close(render(odd_sizes, [row], plan, kernel)[0], expected)


@KERNELS
@pytest.mark.parametrize("mode", ["nearest-exact", "bilinear", "bicubic"])
def test_resizing_a_crop_matches_torchvision(photos_archive, kernel, mode):
    archive, rng = Archive(photos_archive), np.random.default_rng(3)
    for row in range(0, len(archive), 21):
        plan = Plan.identity(archive.sizes[[row]])
        decoded = render(archive, [row], plan, kernel)
        size = rng.integers(plan.size[0] // 4, plan.size[0] + 1)
        corner = rng.integers(0, plan.size[0] - size + 1)
        plan.size[:] = out = rng.choice([23, 96, 224, 301], 2)
        plan.window[:] = plan.visible[:] = (*corner, *(corner + size))
        plan.homography[0, :2] = np.column_stack([np.diag(size / out), corner])
        plan.filter[:] = ["nearest-exact", "bilinear", "bicubic"].index(mode)
        box = (*corner[::-1].tolist(), *size[::-1].tolist())
        how = functional.InterpolationMode(mode)
        theirs = functional.resized_crop(decoded, *box, out[::-1].tolist(), how, antialias=True)
        assert (render(archive, [row], plan, kernel).float() - theirs).abs().mean() < 0.5


@KERNELS
@pytest.mark.parametrize("name", ["BILINEAR", "BICUBIC", "LANCZOS", "BOX", "AREA"])
def test_each_filter_is_pils_or_opencvs(tmp_path, kernel, name):
    image = scene(131, 97)
    archive = Archive(build([image], tmp_path / "exact.arrow", lossless=True))
    # With odd sides no edge of a box meets a centre, where rounding errors decide for PIL.
    for size in [(25, 19), (101, 75), (201, 159)]:
        plan = Plan.identity(archive.sizes)
        plan.size[:], plan.filter[:] = size, Filter[name]
        plan.homography[0, :2, :2] = np.diag(np.divide(image.size, size))
        if name == "AREA":
            cv2 = pytest.importorskip("cv2")
            theirs = cv2.resize(np.asarray(image), size, interpolation=cv2.INTER_AREA)
        else:
            theirs = np.asarray(image.resize(size, Image.Resampling[name]))
        ours = render(archive, [0], plan, kernel)[0].permute(1, 2, 0).numpy()
        assert np.abs(ours.astype(int) - theirs).max() <= 1


@KERNELS
def test_a_perspective_warp_matches_pil(odd_sizes, kernel):
    row = SIZES.index((400, 400))
    plan = Plan.identity(odd_sizes.sizes[[row]])
    image = functional.to_pil_image(render(odd_sizes, [row], plan, kernel)[0])
    terms = (0.9, 0.3, -40, -0.2, 1.1, 30, 0.0004, -0.0003)
    plan.homography[0] = np.reshape((*terms, 1), (3, 3))
    plan.antialias[:], plan.fill[:] = False, (9, 8, 7)
    theirs = image.transform(
        image.size, Image.PERSPECTIVE, terms, Image.BILINEAR, fillcolor=(9, 8, 7)
    )
    difference = render(odd_sizes, [row], plan, kernel)[0].float() - functional.pil_to_tensor(
        theirs
    )
    assert difference.abs().mean() < 0.6  # PIL truncates
    assert (difference.abs() > 2).float().mean() < 1e-3


@KERNELS
def test_fine_patterns_are_antialiased_even_when_rotated(tmp_path, kernel):
    stripes = Image.fromarray((np.indices((256, 256))[1] % 2 * 255).astype(np.uint8))
    archive = Archive(build([stripes], tmp_path / "stripes.arrow", qp=10))
    plan = Plan.identity(archive.sizes)
    plan.size[:] = 30
    for matrix in ([[5, 0, 20], [0, 5, 20]], [[4, -3, 110], [3, 4, 20]]):
        plan.homography[0, :2], plan.antialias[:] = matrix, True
        assert (render(archive, [0], plan, kernel).float() - 127.5).abs().max() < 8
        plan.antialias[:] = False
        assert render(archive, [0], plan, kernel).float().std() > 30


@KERNELS
def test_an_extreme_shrink_is_bounded(odd_sizes, kernel):
    row = SIZES.index((400, 400))
    plan = Plan.identity(odd_sizes.sizes[[row]])
    mean = render(odd_sizes, [row], plan, kernel)[0].float().mean(dim=(1, 2))
    plan.size[:], plan.filter[:] = (2000, 50), Filter.BICUBIC
    plan.homography[0, :2] = [[2**20, 0, 200 - 2**19], [0, 2**20, 200 - 2**19]]
    shrunk = render(odd_sizes, [row], plan, kernel)[0]
    assert (shrunk[:, 0, 0] - mean).abs().max() < 1
    assert shrunk.count_nonzero() == 3
    plan.homography[0, :2] = [[2**16, 0.5, 200 - 2**15], [2**16, 1, 200 - 2**15]]  # a thin sliver
    assert render(odd_sizes, [row], plan, kernel).count_nonzero() == 3 * 50


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[np.nan, 0, 0], [0, 1, 0], [0, 0, 1]], "not finite"),
        ([[1, 0, np.inf], [0, 1, 0], [0, 0, 1]], "not finite"),
        ([[1, 2, 0], [2, 4, 0], [0, 0, 1]], "singular"),
        (np.zeros((3, 3)), "singular"),
        ([[1e30, 0, 0], [0, 1, 0], [0, 0, 1]], "too large"),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1e-30]], "too large"),
    ],
)
def test_impossible_homographies_are_refused(odd_sizes, matrix, cause):
    plan = Plan.identity(odd_sizes.sizes[[2]])
    plan.homography[0] = matrix
    with pytest.raises(ArgumentError, match=cause):
        render(odd_sizes, [2], plan, "reference")


def test_an_unknown_kernel_is_refused_with_the_known_ones():
    with pytest.raises(ArgumentError, match=r"'neon'.*reference"):
        _core.cpu_backend(0, "neon")

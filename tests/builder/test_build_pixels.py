"""Image files as they come: formats, depths, orientation, sizes and colour."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import filmstrip
from filmstrip._archive.kinds import Codec
from support.archives import scene
from support.building import Built, encoded, picture

pillow_heif.register_heif_opener()

H265, LOSSLESS = Codec


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"])
def test_the_content_decides_the_format(build, tmp_path, kind):
    path = tmp_path / "named.JPEG"
    path.write_bytes(encoded(picture(1, (64, 48)), kind))
    assert build(path).distance(0, Image.open(path).convert("RGB")) == 0


@pytest.mark.parametrize("mode", ["CMYK", "L", "P", "YCbCr"])
def test_colour_modes_are_converted_as_pil_does(build, mode):
    image = picture(2, (64, 48)).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert build([image]).distance(0, image.convert("RGB")) == 0


@pytest.mark.parametrize(("kind", "dtype"), [("PNG", "<u2"), ("TIFF", ">u2"), ("TIFF", "<i4")])
def test_a_16_bit_ramp_stays_a_ramp(build, kind, dtype):
    ramp = np.tile(np.arange(256), (32, 1))
    built = build([encoded(Image.fromarray((ramp * 257).astype(dtype)), kind)])
    assert built.distance(0, np.dstack([ramp] * 3)) < 1


def test_a_cameras_hif_is_listed(build, tmp_path):
    (tmp_path / "1.HIF").write_bytes(encoded(picture(1, (64, 48)), "HEIF"))
    assert build(tmp_path).distance(0, picture(1, (64, 48))) < 4


@pytest.mark.parametrize("brand", [b"mif1", b"mif2", b"mif3", b"miaf"])
@pytest.mark.parametrize("kind", ["HEIF", "AVIF"])
def test_any_brand_that_the_decoders_read(build, kind, brand):
    data = encoded(picture(1, (64, 48)), kind)
    expected = Image.open(io.BytesIO(data)).convert("RGB")
    assert build([data[:8] + brand + data[12:]]).distance(0, expected) == 0


CODINGS = {
    "JPEG": ("JPEG", {}, H265),
    "WebP": ("WEBP", {}, H265),
    "AVIF": ("AVIF", {"speed": 10}, H265),
    "HEIF": ("HEIF", {}, H265),
    "lossless WebP": ("WEBP", {"lossless": True}, LOSSLESS),
    "AVIF in full colour": (
        "AVIF",
        {"speed": 10, "quality": 100, "subsampling": "4:4:4"},
        LOSSLESS,
    ),
    "lossless HEIF": ("HEIF", {"quality": -1, "chroma": 444, "matrix_coefficients": 0}, LOSSLESS),
    **{kind: (kind, {}, LOSSLESS) for kind in ("PNG", "TIFF", "BMP", "GIF")},
}


@pytest.mark.parametrize("name", CODINGS)
def test_each_image_is_coded_by_its_own_source(build, tmp_path, name):
    kind, options, codec = CODINGS[name]
    (path := tmp_path / "image").write_bytes(data := encoded(scene(129, 128), kind, **options))
    (loaded := Image.open(path)).load()
    built = build([data, Image.open(io.BytesIO(data)), loaded, np.asarray(loaded.convert("RGB"))])
    assert built["tiles.codec"] == [codec] * 3 + [LOSSLESS]
    assert (built.distance(0, loaded.convert("RGB")) == 0) == (codec == LOSSLESS)
    assert built.distance(3, loaded.convert("RGB")) == 0
    lossy = 3 * (codec == H265)
    assert f"{lossy} as H.265, {4 - lossy} lossless" in str(built.summary)


def test_small_images_are_exact_and_the_options_decide_for_all(build):
    files = [encoded(scene(*size), "JPEG") for size in [(128, 128), (200, 150)]] + [scene(200, 150)]
    assert build(files)["tiles.codec"] == [LOSSLESS, H265, LOSSLESS]
    assert build(files, qp=20)["tiles.codec"] == [H265] * 3
    assert build(files, qp=20)["tiles"][1] == build(files)["tiles"][1]
    exact = build(files, lossless=True)
    assert exact.distance(1, Image.open(io.BytesIO(files[1]))) == 0
    assert exact.summary.psnr == np.inf
    with pytest.raises(filmstrip.ArgumentError, match="lossless and qp"):
        build(files, lossless=True, qp=20)


@pytest.mark.parametrize("options", [{"qp": 20}, {"lossless": True}], ids=["H.265", "lossless"])
def test_levels_are_stored_while_the_short_side_stays_at_256(build, options):
    sizes = [(900, 510), (511, 600), (1023, 1021)]
    built = build([picture(0, size) for size in sizes], **options)
    assert built["tiles.levels"] == [1, 2, 3]
    assert all(built.distance(row, picture(0, size)) < 1 for row, size in enumerate(sizes))


def test_a_build_of_large_photos_says_early_what_a_size_would_save(build, capsys):
    def photos(size):
        yield from [encoded(Image.new("RGB", size), "JPEG")] * 8

    build(photos((2048, 1024)))
    assert "--size 512 (size=512) makes the archive about 4 times" in capsys.readouterr().err
    build(photos((2048, 1024)), size=600)
    build(photos((500, 375)))
    assert not capsys.readouterr().err


def test_only_python_samples_that_are_all_grey_make_a_grey_archive(build, tmp_path):
    grey = picture(0).convert("L")
    built = build([grey, np.asarray(grey), np.asarray(grey)[..., None] / 255])
    assert built.archive.header.mode == "L"
    assert all(built.distance(row, grey.convert("RGB")) == 0 for row in range(3))
    mixed, files = build([grey, picture(0)]), build([encoded(grey)])
    assert mixed.archive.header.mode == files.archive.header.mode == "RGB"
    assert "grey" not in str(mixed.summary).replace(str(mixed.path), "")
    for other, mode in ((build([grey]), "L"), (files, "RGB")):
        filmstrip.merge([built.path, other.path], tmp_path / "both.arrow", force=True)
        assert Built(tmp_path / "both.arrow").archive.header.mode == mode


def test_a_png_may_have_much_metadata(build):
    text, limit = PngImagePlugin.PngInfo(), PngImagePlugin.MAX_TEXT_CHUNK
    text.add_text("history", "x" * 2 * limit, zip=True)
    assert build([encoded(picture(0), pnginfo=text, icc_profile=bytes(2 * limit))]).shows([0])
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


@pytest.mark.parametrize("orientation", [1, 6])
def test_an_avif_is_cropped_before_it_is_turned(build, orientation):
    exif, image = Image.Exif(), picture(4, (96, 64))
    exif[274] = orientation
    data = bytearray(encoded(image, "AVIF", quality=95, icc_profile=bytes(28), exif=exif))
    at = data.index(b"colrprof")  # a property as long as the crop that takes its place
    data[at : at + 36] = b"clap" + struct.pack(">8i", 40, 1, 64, 2, -16, 1, 20, 2)
    data[data.index(4, data.index(b"ipma") + 15)] |= 0x80  # marks it essential
    expected = image.crop((12, 26, 52, 58)).rotate(-90 if orientation == 6 else 0, expand=True)
    assert build([bytes(data)]).distance(0, expected) < 4


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP"])
def test_further_pages_are_counted(build, kind):
    built = build(
        [encoded(picture(0), kind, save_all=True, append_images=[picture(1), picture(2)])]
    )
    assert built.distance(0, picture(0)) < 6
    assert "2 further pages" in str(built.summary)


def test_transparency_is_dropped_as_by_image_folder(build):
    bands = np.dstack([picture(0), np.asarray(picture(1))[..., 0]])
    images = [Image.fromarray(bands), Image.fromarray(bands).convert("LA"), picture(2).quantize()]
    files = [
        *map(encoded, images[:2]),
        encoded(images[2], transparency=0),
        encoded(images[0], "TIFF"),
    ]
    built = build([*files, bands])
    for row, image in enumerate([*images, images[0], images[0]]):
        assert built.distance(row, image.convert("RGB")) == 0
    assert "5 images with transparency, which is dropped" in str(built.summary)


@pytest.mark.parametrize("background", ["#fffFFF", "white", (255, 255, 255)])
def test_transparency_is_laid_over_a_background(build, background):
    clear, half = Image.new("RGBA", (32, 32)), Image.new("LA", (32, 32), (0, 128))
    palette = encoded(Image.new("P", (32, 32)), transparency=0)
    built = build([clear, half, palette], background=background)
    assert [built.pixels(row).mean() for row in range(3)] == [255, 127, 255]


@pytest.mark.parametrize("background", ["plaid", 255, (0, 0), (0, 0, 256), "#0008"])
def test_a_background_is_an_opaque_colour(build, background):
    with pytest.raises(filmstrip.ArgumentError, match="background"):
        build([picture(0)], background=background)


@pytest.mark.parametrize(("ink", "background"), [(0, None), (255, "white")])
def test_a_warning_counts_the_images_that_are_left_blank(tmp_path, ink, background):
    drawing = np.full((32, 32, 4), ink, np.uint8)
    drawing[..., 3] = np.eye(32) * 255
    images = [drawing, drawing, Image.new("RGBA", (8, 8)), picture(0)]
    with pytest.warns(filmstrip.FilmstripWarning, match="2 images left blank.*--background"):
        filmstrip.build(images, tmp_path / "a.arrow", background=background)


def test_a_colour_profile_changes_nothing(build):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    built = build([encoded(picture(0), icc_profile=data) for data in (None, profile, b"broken")])
    assert len(set(built["tiles"])) == 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(build, tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    picture(3, (96, 64)).save(path := tmp_path / "a.jpg", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path))
    built = build(path, size=32)
    assert (*built["source_width"], *built["source_height"]) == upright.size
    assert built.distance(0, upright.reduce(2)) < 4
    assert ("turned upright" in str(built.summary)) == (orientation != 1)
    assert build(path, exif="ignore").distance(0, Image.open(path)) < 4


def test_sizes_are_torchvisions_and_never_enlarged(build):
    transforms = pytest.importorskip("torchvision.transforms")
    images = [picture(0, size) for size in [(333, 501), (500, 375), (65, 64), (1000, 1001)]]
    built = build([encoded(image, "JPEG") for image in images] + [picture(0)], size=64)
    expected = [transforms.Resize(64)(image) for image in images] + [picture(0)]
    assert all(built.distance(row, image) < 4 for row, image in enumerate(expected))


@pytest.mark.parametrize("tile", [(256, 32), (512, 160)])
def test_any_shape_survives(build, tile):
    sizes = [(1, 1), (33, 31), (16, 4000), (700, 70), (513, 161)]
    images = [picture(seed, size) for seed, size in enumerate(sizes)]
    options = {"tile_width": tile[0], "tile_height": tile[1]}
    lossy, exact = build(images, qp=20, **options), build(images, **options)
    for row, (width, height) in enumerate(sizes):
        assert lossy.distance(row, images[row]) < 4
        assert exact.distance(row, images[row]) == 0
        grids = [-(-a // tile[0]) * -(-b // tile[1]) for a, b in [(width, height), (height, width)]]
        assert len(lossy["tile_lengths"][row]) == min(grids)
    assert not lossy["transposed"][0]


def png_header(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return b"\x89PNG\r\n\x1a\n" + chunk + struct.pack(">I", 0) + b"IDAT"


def test_limits_refuse_from_the_header_alone(build):
    allowed = Image.MAX_IMAGE_PIXELS
    for size in [(20_000, 20_000), (70_000, 1)]:
        with pytest.raises(filmstrip.BuildError, match=rf"{size[0]}x{size[1]}.*268,435,456"):
            build([png_header(*size)])
    with pytest.raises(filmstrip.BuildError, match=r"5,000 bytes.*4,096"):
        build([{"image": picture(0), "name": "x" * 5000}])
    assert allowed == Image.MAX_IMAGE_PIXELS


def test_a_200_megapixel_photo_is_within_the_limits(build):
    built = build([encoded(Image.new("L", (16_320, 12_240), 90), "JPEG")], size=256)
    assert (built["width"], built["height"], built["source_width"]) == ([341], [256], [16_320])
    assert built.pixels().mean() == pytest.approx(90, abs=1)


def test_odd_real_files(build, real_data):
    built = build(real_data / "odd")
    pixels = {name: built.pixels(row).astype(int) for row, name in enumerate(built["name"])}
    assert len(pixels) == len(list((real_data / "odd").iterdir()))
    for turned in ("exif_orientation_3.jpg", "exif_orientation_6.jpg"):
        assert np.abs(pixels[turned] - pixels["exif_orientation_1.jpg"]).mean() < 6
    ramp = np.asarray(Image.open(real_data / "odd/basn0g16.png")) / 257
    assert np.abs(pixels["basn0g16.png"][..., 1] - ramp).mean() < 2

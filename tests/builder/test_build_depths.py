"""Values of more than 8 bits, and TIFF's many layouts."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import filmstrip
from support.building import encoded, picture

RGB = np.asarray(picture(0))
GREY = RGB[..., 1]
SHARES = RGB / 255


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def deep(values, white=65_535, dtype="u2"):
    return np.rint(values / 255 * white).astype(dtype)


def ppm(values, white):
    return b"P%d 40 30 %d\n" % (5 + (values.ndim == 3), white) + values.astype(">u2").tobytes()


def as_rgb(values):
    return np.broadcast_to(np.atleast_3d(values), RGB.shape)


TWELVE_BIT_FORMS = {
    "png": imagecodecs.png_encode,
    "tiff": lambda values: tiff(values, compression="lzw", predictor=True),
    "ppm": lambda values: ppm(values, 65_535),
    "array": lambda values: values,
    "jpeg 2000": lambda values: imagecodecs.jpeg2k_encode(values, reversible=True),
}


@pytest.mark.parametrize("form", TWELVE_BIT_FORMS)
@pytest.mark.parametrize("levels", [GREY, RGB], ids=["grey", "rgb"])
def test_twelve_bits_in_sixteen_need_their_range(build, form, levels):
    source = [TWELVE_BIT_FORMS[form](deep(levels, 4095))]
    with pytest.raises(filmstrip.BuildError, match=r"nearly black.*--value-range"):
        build(source, on_error="skip")
    built = build(source, value_range=(0, 4095))
    assert built["tiles"] == build([levels])["tiles"]
    assert built.archive.header.settings["value_range"] == [0, 4095]


def test_a_file_that_states_its_depth_needs_no_range(build):
    values = deep(RGB, 4095)
    files = [
        ppm(values, 4095),
        imagecodecs.jpeg2k_encode(values, bitspersample=12, reversible=True),
    ]
    assert build(files)["tiles"] == build([RGB, RGB])["tiles"]


def test_the_whole_set_decides_whether_it_is_too_dark(build):
    dark, blank = deep(GREY, 1023), np.zeros_like(GREY, np.uint16)
    dark[0, 0] = 65_535  # a hot pixel
    with pytest.raises(filmstrip.BuildError, match="2 of 3 images"):
        build([dark, dark, GREY])
    assert "1 nearly black" in str(build([dark, deep(GREY)]).summary)
    assert "1 dim" in str(build([deep(GREY, 16_383)]).summary)
    assert build([blank]).pixels().max() == 0
    assert build([dark], value_range=(0, 65_535)).pixels().mean() < 4


def test_a_large_dark_set_is_refused_early(build):
    frames = iter([np.full((8, 8), 1000, np.uint16)] * 1000)
    with pytest.raises(filmstrip.BuildError, match="nearly black"):
        build(frames, effort="fast", size=32)
    assert len(list(frames)) > 700


def test_values_beyond_the_range_are_clipped_and_counted(build):
    values = np.repeat([[-3000.0, 0, 3000, np.nan]], 32, axis=1).repeat(32, axis=0)
    with pytest.raises(filmstrip.BuildError, match=r"run from nan.*--value-range"):
        build([values])
    built = build([values, GREY], value_range=(-1000, 1000))
    assert built.pixels()[16, 16::32, 0] == pytest.approx([0, 128, 255, 0], abs=1)
    assert built.distance(1, as_rgb(GREY)) < 2
    assert "1 image with values outside" in str(built.summary)


PLANAR = {"photometric": "rgb", "planarconfig": "separate"}
HALF_CLEAR = np.dstack([SHARES / 2, np.full_like(GREY, 0.5, float)])
TIFFS = {
    "planar 16-bit": (tiff(deep(RGB).transpose(2, 0, 1), **PLANAR), RGB),
    "planar 8-bit": (tiff(RGB.transpose(2, 0, 1), **PLANAR), RGB),
    "big-endian float": (
        tiff(SHARES[..., 1].astype("f4"), byteorder=">", compression="zlib"),
        GREY,
    ),
    "float rgb": (tiff(SHARES, photometric="rgb"), RGB),
    "half float, tiled": (tiff(SHARES.astype("f2"), photometric="rgb", tile=(16, 16)), RGB),
    "white is zero": (tiff(65_535 - deep(GREY), photometric="miniswhite"), GREY),
    "white is zero, 8-bit": (tiff(255 - GREY, photometric="miniswhite", bigtiff=True), GREY),
    "three greys": (tiff(deep(RGB), photometric="minisblack", planarconfig="contig"), RGB),
    "premultiplied": (tiff(HALF_CLEAR, photometric="rgb", extrasamples=[1]), RGB),
}


@pytest.mark.parametrize("layout", TIFFS)
def test_tiff_layouts(build, layout):
    data, expected = TIFFS[layout]
    assert build([data]).distance(0, as_rgb(expected)) < 3


@pytest.mark.parametrize("dtype", ["i1", ">i2", "i4"])
def test_signed_tiff_needs_its_range(build, dtype):
    data = tiff((GREY.astype(int) - 128).astype(dtype))
    with pytest.raises(filmstrip.BuildError, match=r"run from -\d+.*--value-range"):
        build([data])
    assert build([data], value_range=(-128, 127))["tiles"] == build([GREY])["tiles"]


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *[("RGB", name) for name in ("tiff_lzw", "packbits", "jpeg")],
        *[(mode, "raw") for mode in ("P", "CMYK", "RGBA", "LA")],
        *[("1", "group4"), ("L", "jpeg"), ("YCbCr", "jpeg")],
    ],
)
def test_ordinary_tiff_is_as_pil_reads_it(build, mode, compression):
    data = encoded(picture(0).convert(mode), "TIFF", compression=compression)
    built = build([data, Image.open(io.BytesIO(data))])
    assert built.distance(0, built.pixels(1)) < 1


@pytest.mark.parametrize("orientation", range(2, 9))
def test_tiff_is_turned_upright(build, orientation):
    image = picture(0)
    image.getexif()[274] = orientation
    data = tiff(deep(RGB), photometric="rgb", extratags=[(274, "H", 1, orientation, True)])
    assert build([data]).distance(0, ImageOps.exif_transpose(image)) < 4


@pytest.mark.parametrize(
    ("bands", "photometric"), [(2, "minisblack"), (4, "rgb"), (13, "minisblack")]
)
def test_more_bands_than_rgb_are_refused(build, bands, photometric):
    extras = [0] * (bands - (3 if photometric == "rgb" else 1))
    data = tiff(np.ones((8, 8, bands), "u1"), photometric=photometric, extrasamples=extras)
    with pytest.raises(filmstrip.BuildError, match=f"it has {bands} bands"):
        build([data])


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"compression": "lzw"}, {"rowsperstrip": 2}]
)
@pytest.mark.parametrize("length", [6, 100, -20, -2000])
def test_a_cut_off_tiff_is_refused(build, options, length):
    with pytest.raises(filmstrip.BuildError, match="cannot read"):
        build([tiff(RGB, **options)[:length]])

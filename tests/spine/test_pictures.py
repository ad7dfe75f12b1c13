import io
import json
import os
import resource
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageDraw, ImageOps

from edgekit.errors import InputError
from edgekit.pictures import claim_jpeg_path, find_pictures, read_picture


def drawing():
    image = Image.new("RGB", (192, 128), "white")
    pen = ImageDraw.Draw(image)
    pen.rectangle((16, 16, 79, 63), (200, 40, 40))
    pen.rectangle((96, 64, 175, 111), (30, 30, 160))
    return image


def turned(orientation):
    """Stored on its side, as a camera does, with the tag that puts it upright."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    return drawing().rotate({3: 180, 6: 90, 8: 270}[orientation], expand=True), {"exif": exif}


def exif_with(entry):
    """Orientation 6, beside a tag of the wrong type."""
    entries = b"".join(struct.pack("<HHI4s", *each) for each in ((0x112, 3, 1, b"\6"), entry))
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)


def over_hidden_colours():
    pixels = np.array(drawing().convert("RGBA"))
    pixels[(pixels == 255).all(axis=2)] = (9, 200, 77, 0)
    return Image.fromarray(pixels)


FORMS = {
    "plain.bmp": (drawing(), {}),
    "plain.tif": (drawing(), {"compression": "tiff_lzw"}),
    "plain.webp": (drawing(), {"lossless": True}),
    "plain.gif": (drawing(), {}),
    "PROGRESSIVE.JPG": (drawing(), {"progressive": True, "quality": 95}),
    "really a png.jpg": (drawing(), {"format": "PNG"}),
    "字幕.png": (drawing(), {}),
    "cmyk.jpg": (drawing().convert("CMYK"), {"quality": 95}),
    "cmyk.tif": (drawing().convert("CMYK"), {}),
    "lab.tif": (drawing().convert("LAB"), {}),
    "bad profile.tif": (drawing().convert("CMYK"), {"icc_profile": b"junk"}),
    "junk exif.png": (drawing(), {"exif": b"Exif\0\0junkjunkjunk"}),
    "text for a resolution.jpg": (turned(6)[0], {"exif": exif_with((0x11A, 2, 3, b"72")), "quality": 95}),
    "too large a unit.jpg": (turned(6)[0], {"exif": exif_with((0x128, 4, 1, b"\0\0\1")), "quality": 95}),
    "palette.png": (drawing().quantize(), {}),
    "hidden.png": (over_hidden_colours(), {}),
    "hidden-palette.png": (over_hidden_colours().quantize(), {}),
    "hidden.webp": (over_hidden_colours(), {"lossless": True, "exact": True}),
    **{f"turned{o}.{ending}": turned(o) for o in (3, 6, 8) for ending in ("jpg", "png", "tif")},
}


@pytest.mark.parametrize("name", FORMS)
def test_an_ordinary_file_reads_like_a_clean_one(tmp_path, name):
    image, options = FORMS[name]
    image.save(tmp_path / name, **options)
    picture = read_picture(tmp_path / name)
    assert (picture.width, picture.height) == (192, 128)
    assert np.abs(picture.pixels - np.array(drawing(), int)[..., ::-1]).mean() < 1.5
    assert read_picture(tmp_path / name, grey=True).pixels.shape == (128, 192)


def as_bytes(image, kind, **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_does_it(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = as_bytes(drawing(), kind, exif=exif)
    picture, expected = read_picture(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert (picture.width, picture.height) == expected.size
    assert np.array_equal(picture.pixels[..., ::-1], expected)


def test_cmyk_goes_by_its_profile():
    # The least ICC profile: one table, in which black ink is black and any other is a grey of L* = 50.
    ramp = bytes(range(256))
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + (np.eye(3) * 65536).astype(">i4").tobytes()
    corners = b"".join(bytes([lightness, 128, 128]) for lightness in [255, 0] + [128, 0] * 7)
    table += ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    cyan = Image.new("CMYK", (8, 8), (255, 0, 0, 0))
    assert np.abs(read_picture(as_bytes(cyan, "JPEG", icc_profile=profile)).pixels - 119.0).max() < 4


def tone_profile(gamma, primaries=None):
    """The least ICC profile for grey or, with the XYZ of three primaries, for RGB."""
    curve = b"curv" + struct.pack(">4xIH2x", 1, round(gamma * 256))
    tags = {b"kTRC": curve} if primaries is None else {}
    for name, xyz in zip((b"r", b"g", b"b"), primaries or (), strict=False):
        tags[name + b"TRC"] = curve
        tags[name + b"XYZ"] = b"XYZ " + bytes(4) + np.multiply(xyz, 65536).astype(">i4").tobytes()
    table, body, start = b"", b"", 132 + 12 * len(tags)
    for name, data in tags.items():
        table, body = table + struct.pack(">4sII", name, start + len(body), len(data)), body + data
    kind = b"mntrGRAYXYZ " if primaries is None else b"mntrRGB XYZ "
    header = struct.pack(">I4xI12s12x4s88xI", start + len(body), 0x02100000, kind, b"acsp", len(tags))
    return header + table + body


ADOBE_RGB = tone_profile(2.2, [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)])
PRO_PHOTO = tone_profile(1.8, [(0.7977, 0.288, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)])
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))


@pytest.mark.parametrize("profile", [ADOBE_RGB, PRO_PHOTO], ids=["adobe", "pro photo"])
@pytest.mark.parametrize("form", ["RGB TIFF", "RGBA PNG", "P PNG"])
def test_a_wide_gamut_picture_reads_like_its_srgb_twin(profile, form):
    mode, kind = form.split()
    wide = ImageCms.profileToProfile(drawing(), SRGB, io.BytesIO(profile))
    content = as_bytes(wide.quantize() if mode == "P" else wide.convert(mode), kind, icc_profile=profile)
    assert np.abs(np.array(wide, int) - drawing()).max() > 20
    assert np.abs(read_picture(content).pixels[..., ::-1] - np.array(drawing(), int)).max() <= 3


@pytest.mark.parametrize(
    ("mode", "level", "profile"),
    [("L", 55, tone_profile(1)), ("I;16", 55 * 257, tone_profile(1)), ("RGB", (109,) * 3, PRO_PHOTO)],
    ids=["grey", "deep grey", "colour"],
)
def test_grey_follows_the_profiles_curve(mode, level, profile):
    content = as_bytes(Image.new(mode, (4, 4), level), "PNG", icc_profile=profile)
    for grey in (True, False):
        assert np.abs(read_picture(content, grey=grey).pixels - 128.0).max() <= 1


@pytest.mark.parametrize("profile", [SRGB.tobytes(), tone_profile(1), b"junk"], ids=["srgb", "grey", "junk"])
def test_srgb_or_a_profile_that_does_not_fit_changes_nothing(profile):
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    content = as_bytes(Image.fromarray(noise), "PNG", icc_profile=profile)
    assert np.array_equal(read_picture(content).pixels[..., ::-1], noise)


@pytest.mark.parametrize("hidden", ["black", "white", "red"])
@pytest.mark.parametrize(
    ("pen", "paper"), [("white", "black"), ("#eee", "black"), ("#ffa", "white"), ("black", "white")]
)
def test_lines_on_transparency_get_paper_that_shows_them(pen, paper, hidden):
    layer, clean = Image.new("RGB", (64, 64), hidden), Image.new("RGB", (64, 64), paper)
    layer.putalpha(0)
    for image in (layer, clean):
        ImageDraw.Draw(image).ellipse((8, 8, 56, 56), outline=pen)
    for grey in (True, False):
        found, wanted = (read_picture(as_bytes(image, "PNG"), grey=grey).pixels for image in (layer, clean))
        assert np.array_equal(found, wanted)


def test_a_wholly_clear_png_is_blank_but_a_bmp_with_unused_alpha_is_not():
    pixels = np.dstack([np.array(drawing()), np.zeros((128, 192), np.uint8)])
    png, bmp = (cv2.imencode(ending, pixels)[1].tobytes() for ending in (".png", ".bmp"))
    assert read_picture(png).pixels.min() == 255
    assert np.array_equal(read_picture(bmp).pixels, pixels[..., :3])


def test_a_sixteen_bit_scan_may_count_from_white():
    content = as_bytes(Image.fromarray(np.array([[0, 65535]], np.uint16)), "TIFF", tiffinfo={262: 0})
    assert read_picture(content, grey=True).pixels.tolist() == [[255, 0]]


def test_sixteen_bit_transparency_is_white():
    content = as_bytes(Image.fromarray(np.array([[0, 256]], np.uint16)), "PNG", transparency=0)
    assert read_picture(content, grey=True).pixels.tolist() == [[255, 1]]


@pytest.mark.parametrize("mode", ["I", "F"])
def test_samples_without_a_range_are_refused_and_not_read_as_black(mode):
    with pytest.raises(InputError, match="32-bit"):
        read_picture(as_bytes(drawing().convert(mode), "TIFF"))


def test_a_damaged_avif_is_named():
    content = as_bytes(drawing(), "AVIF")
    start = content.index(b"mdat") + 4
    with pytest.raises(InputError, match="damaged"):
        read_picture(content[:start] + bytes(len(content) - start))


@pytest.mark.parametrize("name", ["deep.png", "deep.tif", "deep.pgm"])
def test_sixteen_bit_grey_reads_like_eight(tmp_path, name):
    grey = np.array(drawing().convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / name)
    assert (read_picture(tmp_path / name).pixels == grey[..., None]).all()


def test_a_large_jpeg_is_decoded_small_but_keeps_its_size(tmp_path):
    image, options = turned(6)
    image.resize((1280, 1920)).save(tmp_path / "large.jpg", **options)
    picture = read_picture(tmp_path / "large.jpg", enough_px=400)
    assert (picture.width, picture.height, picture.pixels.shape) == (1920, 1280, (320, 480, 3))


def test_a_folder_gives_its_pictures_and_no_litter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/sub/@eaDir").mkdir(parents=True)
    (tmp_path / "in/sub/@eaDir/thumbnail.jpg").touch()
    for name in ("b.PNG", "a b.jpg", "._a b.jpg", "Thumbs.db", ".DS_Store", "sub/c.tiff"):
        (tmp_path / "in" / name).touch()
    assert list(find_pictures("./in")) == ["./in/a b.jpg", "./in/b.PNG", "./in/sub/c.tiff"]


def test_linked_folders_are_searched_once_and_loops_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in/own/1.png", "drive/deep/2.png", "beside.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"in/alias": "own", "in/far": "../drive", "in/twice": "../drive/deep", "in/up": ".."}
    for name, target in (links | {"drive/back": "../in", "in/own/self": ".", "in/knot": "knot"}).items():
        (tmp_path / name).symlink_to(target)
    assert list(find_pictures("in")) == ["in/own/1.png", "in/far/deep/2.png"]


@pytest.mark.parametrize("size", [(70_000, 40), (1, 70_000)])
def test_a_strip_too_long_for_a_jpeg_is_still_drawn(edgekit, tmp_path, size):
    Image.new("L", size, 90).save(tmp_path / "strip.png")
    edgekit("captions", "strip.png", "--draw", ".", cwd=tmp_path)
    assert 65_000 < max(read_picture(tmp_path / "strip.jpg").pixels.shape) <= 65_500


def test_a_folder_that_cannot_be_listed_costs_no_other_picture(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.png").touch()
    scandir = os.scandir

    def refusing(path):  # permissions would not stop root
        if path == str(tmp_path / "a"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert list(find_pictures(tmp_path)) == [str(tmp_path / "b/1.png"), str(tmp_path / "a")]


def test_marked_copies_of_the_longest_name_each_get_a_file(tmp_path):
    assert len({claim_jpeg_path(tmp_path, "字" * 83 + "ab") for _ in range(2)}) == 2


def test_any_name_is_printed_on_one_line_in_any_encoding(edgekit, tmp_path):
    for name in ("字幕.png", "caf\udce9.png", "two\nlines\x1b[2J.png"):
        drawing().save(tmp_path / name)
    result = edgekit("style", tmp_path, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert len(result.stdout.splitlines()) == 3 and "\x1b" not in result.stdout


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    for name, (image, options) in FORMS.items():
        image.save(folder / name, **options)
    return {name: (folder / name).read_bytes() for name in FORMS}


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(sorted(FORMS)), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_picture_is_read_or_named(encoded, name, at, damage):
    content = encoded[name][:at] + damage + encoded[name][at + len(damage) :]
    try:
        assert read_picture(content, name=name).pixels.shape[2] == 3
    except InputError as error:
        assert str(error).startswith(name)


def huge_png(side_px):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side_px, side_px, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1 << 20))) + chunk(b"IEND", b"")


@pytest.mark.parametrize("command", [["captions"], ["style"]], ids=lambda words: words[0])
def test_each_bad_file_gets_one_line_and_the_batch_goes_on(edgekit, tmp_path, encoded, command):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "cut.jpg").write_bytes(encoded["turned6.jpg"][:-300])
    (tmp_path / "huge.png").write_bytes(huge_png(40_000))
    (tmp_path / "good.png").write_bytes(encoded["palette.png"])
    causes = {
        "gone.png": "No such file",
        "empty.jpg": "empty",
        "cut.jpg": "cut short",
        "huge.png": "megapixels",
    }

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)

    result = edgekit(*command, *causes, "good.png", "--json", status=1, cwd=tmp_path, preexec_fn=cap_memory)
    assert json.loads(result.stdout)["path"] == "good.png"
    for line, (name, cause) in zip(result.stderr.splitlines(), causes.items(), strict=True):
        assert line.startswith(name) and cause in line

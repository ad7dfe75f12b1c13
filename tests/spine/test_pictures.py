import json
import resource
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from edgekit.errors import InputError
from edgekit.pictures import find_pictures, read_picture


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
    (tmp_path / "in/sub").mkdir(parents=True)
    for name in ("b.PNG", "a b.jpg", "._a b.jpg", "Thumbs.db", ".DS_Store", "sub/c.tiff"):
        (tmp_path / "in" / name).touch()
    assert list(find_pictures("./in")) == ["./in/a b.jpg", "./in/b.PNG", "./in/sub/c.tiff"]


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

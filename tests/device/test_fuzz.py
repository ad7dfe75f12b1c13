"""Whatever is done to a bundle or an image, the result is a DeviceError or a sound value."""

import json
import random
import zipfile
from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgekit.device import DeviceError, pi, release, signing
from edgekit.device.archive import MANIFEST_NAME, open_bundle, read_manifest
from edgekit.device.fat import Fat
from edgekit.device.images import MAX_FRONT_BYTES, parse_table
from edgekit.device.layout import Layout
from tests.device.stand_ins import BOOT_START, LAYOUTS, MIB, make_image, partition_table

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=6,
)


def mangled(content, seed, start=0):
    chance, changed = random.Random(seed), bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at, size = chance.randrange(min(start, len(changed) - 1), len(changed)), chance.choice([1, 1, 2, 4])
        new = chance.choice([chance.randbytes(size), b"\xff" * size, bytes(size)])
        changed[at : at + (size if chance.random() < 0.9 else chance.randrange(9))] = new
    return bytes(changed)


def with_manifest(path, tiny, manifest):
    with zipfile.ZipFile(tiny) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, manifest if name == MANIFEST_NAME else old.read(name))
        new.comment = old.comment
    return path


def read_all(path):
    with open_bundle(path) as bundle:
        return [bundle.read(name) for name in bundle.manifest.files]


def test_no_byte_of_a_bundle_can_change(tiny, tmp_path, key):
    content, path = tiny.read_bytes(), tmp_path / "bundle"
    places = [*range(0, len(content), 7), *range(len(content) - 240, len(content))]
    flipped = [content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :] for at in places]
    for changed in [*flipped, content + b"\n", b"\n" + content, content[:-1], content[1:], content * 2, b""]:
        path.write_bytes(changed)
        with pytest.raises(DeviceError):
            signing.verify(path, [signing.public_key(key)])


def test_a_mangled_archive_is_refused_or_reads_the_same(tiny, tmp_path):
    """Without the signature's check, as at first boot."""
    content, path, members = tiny.read_bytes(), tmp_path / "bundle", read_all(tiny)
    refused = 0
    for seed in range(1500):
        path.write_bytes(mangled(content, seed, start=content.index(b"PK\1\2") if seed % 2 else 0))
        try:
            assert read_all(path) == members
        except DeviceError:
            refused += 1
    assert 600 < refused < 1500


@settings(max_examples=200)
@given(data=st.data())
def test_a_manifest_of_any_shape_is_refused_or_usable(tiny, data):
    table = asdict(read_manifest(tiny))
    table[data.draw(st.sampled_from(sorted(table)))] = data.draw(JSON)
    path = with_manifest(tiny.with_name("odd"), tiny, json.dumps(data.draw(st.just(table) | JSON)))
    with suppress(DeviceError):
        read_all(path)
        release.check_fit(manifest := read_manifest(path))
        assert "/" not in manifest.release and isinstance(manifest.created_s, int)


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "a//b", "a/", ".", "a\\b", "a\0", ""])
def test_no_name_leads_out_of_a_release(tiny, tmp_path, name):
    for change in ({"files": {name: ""}, "wheels": {}}, {"release": name}):
        path = with_manifest(tmp_path / "bundle", tiny, json.dumps(asdict(read_manifest(tiny)) | change))
        with pytest.raises(DeviceError, match="damaged"):
            release.unpack(path, Layout(tmp_path / "device"))
    assert not (tmp_path / "device").exists()


def test_outsize_and_newer_bundles_are_refused(tiny, tmp_path):
    for manifest in ("[" * 100_000, " " * (8 << 20) + json.dumps(asdict(read_manifest(tiny)))):
        with pytest.raises(DeviceError, match="damaged"):
            read_manifest(with_manifest(tmp_path / "bundle", tiny, manifest))
    (path := tmp_path / "newer").write_bytes(
        tiny.read_bytes().replace(b"edgekit-bundle 1", b"edgekit-bundle 2")
    )
    with pytest.raises(DeviceError, match="needs a newer edgekit"):
        signing.verify(path, None)
    with path.open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(DeviceError, match="at most 2 GiB"):
        signing.verify(path, None)


def test_a_mangled_partition_table_is_refused_or_sound():
    sector = partition_table((0x0C, 8 * MIB, 512 * MIB), (0x83, 520 * MIB, 2000 * MIB))
    assert parse_table(sector) == (8 * MIB, 520 * MIB, 2520 * MIB)
    accepted = 0
    for seed in range(20_000):
        with suppress(DeviceError):
            table = parse_table(mangled(sector, seed, start=440))
            assert 512 <= table.boot_start < table.boot_end <= min(table.end, MAX_FRONT_BYTES)
            accepted += 1
    assert 1000 < accepted < 19_000


@pytest.mark.parametrize(
    ("partitions", "cause"),
    [
        ([(0xEE, 512, MIB)], "Linux_for_Tegra"),
        ([(0x83, MIB, MIB)], "not FAT"),
        ([], "not FAT"),
        ([(0x0C, 0, MIB)], "damaged"),
        ([(0x0C, MIB, 0)], "damaged"),
        ([(0x0C, MIB, 2 * MIB), (0x83, 2 * MIB, MIB)], "damaged"),
        ([(0x0C, MIB, 1 << 40)], "within 4 GiB"),
    ],
)
def test_an_unusable_partition_table_is_explained(partitions, cause):
    with pytest.raises(DeviceError, match=cause):
        parse_table(partition_table(*partitions))


def test_a_mangled_boot_sector_is_refused_or_usable(tmp_path, needs):
    needs("mcopy")
    image, refused = make_image(tmp_path / "image", LAYOUTS["bookworm"]), 0
    with image.open("r+b", buffering=0) as file:
        file.seek(BOOT_START)
        sector = file.read(48)
        for seed in range(40):
            file.seek(BOOT_START)
            file.write(mangled(sector, seed, start=11)[:48])
            try:
                Fat(image, BOOT_START).read("cmdline.txt")
            except DeviceError:
                refused += 1
    assert 0 < refused < 40


@settings(max_examples=200)
@given(
    st.text("#cloud-config\n:-[]{}&*!|>'\" abootcmd1")
    | JSON.map(lambda value: f"#cloud-config\n{json.dumps(value)}")
)
def test_any_user_data_gets_the_hook_or_is_left_alone(text):
    with suppress(DeviceError):
        result = pi.user_data_with_hook(text.encode(), "lobby")
        assert result is None or b"hook.sh" in result

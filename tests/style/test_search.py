"""search, map and reencode, on a real store."""

import json
import math
import shutil

import cv2
import numpy as np
import pytest

from edgekit import StyleEncoder
from edgekit.errors import InputError
from edgekit.records import Filter
from edgekit.store import Store, Writer
from edgekit.style.mapping import write_map
from edgekit.style.reencoding import reencode
from edgekit.style.search import StyleSearch, query_code
from tests.style.drawings import caption, drawing

WORDS = ["Rain tomorrow", "Rain and wind in the north", "明日は雨", '"><script>alert(1)</script>']


def jpeg(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


def fill(data, folder, model):
    """Twenty pictures; then captions in two looks, of which the last has lost its crop."""
    with Writer(data) as writer:
        encoder = StyleEncoder(writer.style_model(model), threads=1)
        for path in sorted(folder.glob("*/*.png")):
            watch = writer.watch_file(path)
            thumbnail = jpeg(cv2.resize(cv2.imread(str(path)), (160, 160), interpolation=cv2.INTER_AREA))
            watch.add("picture", code=encoder.encode_file(path), picture=thumbnail)
            watch.finish(complete=True)
        watch = writer.watch_file("news.mp4", key="news")
        for number, text in enumerate(WORDS):
            crop = caption(["strap", "variety"][number % 2], number)
            picture = jpeg(crop) if number < 3 else None
            watch.add(
                "caption",
                10 * number,
                end_s=10 * number + 5,
                code=encoder.encode(crop),
                text=text,
                picture=picture,
            )
        watch.finish(complete=True)
    return data


@pytest.fixture(scope="module")
def data(style_folder, tmp_path_factory):
    return fill(tmp_path_factory.mktemp("store"), style_folder, "default")


@pytest.fixture
def search(edgekit, data):
    def run(*arguments):
        return list(
            map(json.loads, edgekit("search", "--data", data, "--json", *arguments).stdout.splitlines())
        )

    return run


def styles_of(hits):
    return [hit["source"].split("/")[-2] for hit in hits]


def test_a_box_selects_the_query_and_the_sheet_shows_the_hits(search, tmp_path):
    cv2.imwrite(str(tmp_path / "two.png"), np.hstack([drawing("pen", 77), drawing("blueprint", 78)]))
    hits = search(
        "--like",
        tmp_path / "two.png",
        "--box",
        "[400, 0, 400, 400]",
        "--limit",
        4,
        "--sheet",
        tmp_path / "s.png",
    )
    assert styles_of(hits) == ["blueprint"] * 4
    sheet = cv2.imread(str(tmp_path / "s.png")).astype(int)
    assert (sheet[..., 0] - sheet[..., 2] > 40).mean() > 0.1


@pytest.mark.parametrize("weight", [1, 0])
def test_like_an_id_ranks_every_record_by_distance(search, data, weight):
    with Store(data) as store:
        records = list(store.records())
    split = 48 - StyleEncoder().colour_bytes * (1 - weight)
    distances = {record.id: math.dist(record.code[:split], records[5].code[:split]) for record in records}
    hits = search("--like", records[5].id, "--limit", 100, "--colour-weight", weight)
    assert [hit["distance"] for hit in hits] == pytest.approx(sorted(distances.values()))
    assert {hit["id"]: hit["distance"] for hit in hits} == pytest.approx(distances)


def test_text_is_searched_alone_or_as_a_filter(search):
    rain = search("--text", "rain")
    assert [hit["text"] for hit in rain] == WORDS[:2]
    assert "distance" not in rain[0]
    assert [hit["text"] for hit in search("--like", rain[1]["id"], "--text", "RAIN")] == WORDS[1::-1]


@pytest.mark.parametrize(
    ("wanted", "count"),
    [
        (Filter(kinds=("caption",)), 4),
        (Filter(source="news.mp4", from_s=12, to_s=25), 2),
        (Filter(text="雨"), 1),
        (Filter(until_utc_s=1000), 0),
    ],
)
def test_filters_apply_before_the_best_are_chosen(data, style_folder, wanted, count):
    with Store(data) as store:
        hits = StyleSearch(store, wanted).nearest(query_code(store, style_folder / "pen/0.png"), 4)
    assert [hit.record.kind for hit in hits] == ["caption"] * count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give --like"),
        (["--like", "0000000000000001-999"], "no such record"),
        (["--like", "missing.png"], "missing.png: No such file"),
        (["--like", "pen/0.png", "--box", "1,2,3"], "is not a box"),
        (["--like", "pen/0.png", "--box", "300,0,200,50"], "inside the 400 × 400 picture"),
        (["--text", "rain", "--sheet", "hits.pdf"], "must end in one of"),
    ],
)
def test_bad_queries_get_one_line(edgekit, data, style_folder, arguments, message):
    result = edgekit("search", "--data", data, *arguments, status=1, cwd=style_folder)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


def test_a_running_search_sees_new_and_revised_codes(tmp_path):
    with Writer(tmp_path) as writer, Store(tmp_path) as store:
        writer.style_model("paper")
        watch = writer.watch_file("clip", key="clip")
        first = watch.add("caption", code=bytes([10] * 48), text="rain")
        writer.flush()
        everything, rain = StyleSearch(store), StyleSearch(store, Filter(text="rain"))
        second = watch.add("caption", 1, code=bytes([20] * 48), text="more rain")
        watch.revise(first, code=bytes([30] * 48), text="sun")
        writer.flush()
        assert [hit.record.id for hit in everything.nearest(bytes(48))] == [second, first]
        assert [hit.record.id for hit in rain.nearest(bytes(48))] == [second]


def test_a_running_search_reloads_only_when_its_count_of_other_models_may_change(tmp_path, monkeypatch):
    with Writer(tmp_path) as writer, Store(tmp_path) as store:
        writer.style_model("paper")
        watch = writer.watch_file("clip", key="clip")
        old = [watch.add("caption", n, code=bytes(48)) for n in range(2)]
        writer.style_model("default", replace=True)
        writer.flush()
        search = StyleSearch(store)

        def found():
            writer.flush()
            return [hit.record.id for hit in search.nearest(bytes(48))], search.other_models

        watch.revise(old[0], text="still the old model's")
        assert found() == ([], 2)
        with monkeypatch.context() as patch:
            patch.delattr(Store, "codes")
            new = watch.add("caption", 2, code=bytes([2] * 48))
            assert found() == ([new], 2)
            watch.revise(new, end_s=3)
            assert found() == ([new], 2)
        watch.revise(old[1], code=bytes([1] * 48))
        assert found() == ([old[1], new], 1)


def test_a_file_stands_for_its_record_only_while_it_shows_the_same(tmp_path):
    path, page = tmp_path / "desk.png", drawing("pen", 1)
    cv2.imwrite(str(path), np.hstack([page, drawing("blueprint", 2)]))
    with Writer(tmp_path) as writer:
        writer.style_model("paper")
        cut_out = writer.watch_file(path).add("picture", code=bytes(48), picture=jpeg(page))
    with Store(tmp_path) as store:
        assert reencode(store)[1:] == (0, 1, 0)
        assert query_code(store, cut_out) == StyleEncoder(threads=1).encode_file(jpeg(page))
        assert len(query_code(store, cut_out, (0, 0, 99, 99))) == 48
        cv2.imwrite(str(path), page)
        with pytest.raises(InputError, match="gone or has changed"):
            query_code(store, cut_out, (0, 0, 99, 99))


def test_reencoding_never_mixes_two_models(edgekit, style_folder, tmp_path):
    folder = shutil.copytree(style_folder, tmp_path / "pictures")
    data = fill(tmp_path / "store", folder, "paper")
    (folder / "pen/0.png").unlink()
    shutil.copy(folder / "flat/0.png", folder / "pen/1.png")
    encoder = StyleEncoder(threads=1)
    with Store(data) as store:
        search = StyleSearch(store)
        done = json.loads(edgekit("reencode", "--data", data, "--json").stdout)
        assert done == {
            "model": encoder.model.identity,
            "from_originals": 18,
            "from_thumbnails": 5,
            "left": 1,
        }
        hits = search.nearest(query_code(store, folder / "pen/2.png"), 100)
        assert (len(hits), search.other_models, hits[0].distance) == (23, 1, 0)
        assert styles_of(hit.record.to_json() for hit in hits[:4]) == ["pen"] * 4
        with pytest.raises(InputError, match="another style model"):
            query_code(store, list(store.records())[-1].id)
        assert reencode(store)[1:] == (0, 0, 1)
    assert "another style model" in edgekit("search", "--data", data, "--like", hits[0].record.id).stderr


def test_map_puts_like_beside_like(edgekit, data, tmp_path):
    result = edgekit("map", "--data", data, "-o", tmp_path / "map.png", "--kind", "picture", "--json")
    tiles = list(map(json.loads, result.stdout.splitlines()))
    cells, styles = np.array([tile["cell"] for tile in tiles]), np.array(styles_of(tiles))
    steps, same = np.linalg.norm(cells[:, None] - cells, axis=2), styles[:, None] == styles
    assert steps[same].mean() < 0.5 * steps[~same].mean()
    sheet = cv2.imread(str(tmp_path / "map.png"))
    inked = cv2.resize(sheet, tuple(cells.max(axis=0) + 1), interpolation=cv2.INTER_AREA).min(axis=2) < 253
    assert sorted(np.argwhere(inked.T).tolist()) == sorted(cells.tolist())


def test_a_page_keeps_captions_as_text_and_a_limit_samples(data, tmp_path):
    with Store(data) as store:
        write_map(tmp_path / "map.html", store)
        sample = write_map(tmp_path / "few.jpg", store, limit=6)
        with pytest.raises(InputError, match="no records to map"):
            write_map(tmp_path / "none.jpg", store, Filter(kinds=("shot",)))
    page = (tmp_path / "map.html").read_text("utf-8")
    assert (page.count("<figure"), page.count("<img")) == (24, 23)
    assert "<script" not in page and "&lt;script&gt;" in page and "明日は雨" in page
    assert (len(sample.tiles), sample.matching, sample.tiles[-1].record.kind) == (6, 24, "caption")

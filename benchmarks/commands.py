"""Every command, with its start-up, on a small input, a usual one and one ten times larger.

Each cell has seconds and, in brackets, peak MB. The server's commands are in benchmarks.server.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from PIL import ImageFont

from benchmarks import inputs
from benchmarks.fleet import GAP_MS, Maker
from benchmarks.measure import Cost, cost_of, cost_of_edgekit, print_table
from edgekit.cards import find_model
from edgekit.records import format_utc
from edgekit.server.database import open_database
from edgekit.store import Store
from tests.device.bundles import whole_bundle
from tests.device.devices import installed
from tests.server.harness import Running, serve_command
from tests.store.helpers import NOON_S

# As much work as `flash` does, less the bundle: write, flush, and read back against the source.
BY_HAND = 'xz -dc "$1" | dd of="$2" bs=4M conv=fsync status=none && xz -dc "$1" | cmp - "$2"'
REPEATED_UNDER_S = 1.5

Job = Callable[[int], Cost]
_numbers = count()


def fresh(ending: str = "") -> Path:
    """A name in the working folder that nothing has yet."""
    return Path(f"{next(_numbers)}{ending}").resolve()


def edgekit(*arguments: object, **options: object) -> Cost:
    return cost_of_edgekit(*arguments, quiet=True, **options)


def export(*arguments: object) -> Cost:
    return cost_of(sys.executable, "-m", "edgekit_export", *arguments, quiet=True)


def table(title: str, sizes: Sequence[int], jobs: Mapping[str, Job]) -> None:
    def cell(job: Job, size: int) -> str:
        costs = [job(size)]
        if costs[0].wall_s < REPEATED_UNDER_S:
            costs += [job(size), job(size)]
        cost = sorted(costs, key=lambda cost: cost.wall_s)[len(costs) // 2]
        return f"{cost.wall_s:.{2 if cost.wall_s < 10 else 0}f} ({cost.peak_mb:.0f})"

    rows: Iterable[list[str]] = ([name, *(cell(job, n) for n in sizes)] for name, job in jobs.items())
    print_table([title, *(f"{size:,}" for size in sizes)], rows)


def pictures() -> None:
    folder, stores = inputs.pictures, {}

    def run(n: int) -> Cost:
        stores[n] = fresh()
        return edgekit("run", folder(n), "--data", stores[n])

    def reencode(n: int) -> Cost:
        return edgekit("reencode", "--model", "paper", "--data", shutil.copytree(stores[n], fresh()))

    like = "--like", folder(1) / "0/0.jpg"
    jobs = {
        "`captions`": lambda n: edgekit("captions", folder(n)),
        "`style`": lambda n: edgekit("style", folder(n)),
        "`hbop`": lambda n: edgekit("hbop", folder(n)),
        "`lines`": lambda n: edgekit("lines", folder(n), "--model", "diagrams"),
        "`run`, with reading": run,
        "`run` again": lambda n: edgekit("run", folder(n), "--data", stores[n]),
        "`search --by shape`": lambda n: edgekit("search", *like, "--by", "shape", "--data", stores[n]),
        "`map`": lambda n: edgekit("map", "-o", fresh(".jpg"), "--data", stores[n]),
        "`reencode`": reencode,
    }
    table("720p JPEGs", [1, 100, 1000], jobs)


def video() -> None:
    def clip(seconds: int) -> Path:
        return inputs.video(seconds // inputs.CLIP_S)

    decode = "ffmpeg", "-v", "error", "-threads", 1, "-i"
    jobs = {
        "`subtitles`": lambda s: edgekit("subtitles", clip(s), "-o", fresh(".srt")),
        "`run`, with reading": lambda s: edgekit("run", clip(s), "--data", fresh()),
        "Peer: ffmpeg, only decoding, on one thread": lambda s: cost_of(*decode, clip(s), "-f", "null", "-"),
    }
    table("Seconds of 720p", [9, 63, 630], jobs)


def store() -> None:
    def on(*arguments: object) -> Job:
        return lambda n: edgekit(*arguments, "--data", inputs.store(n))

    def like(*arguments: object) -> Job:
        def job(n: int) -> Cost:
            with Store(inputs.store(n)) as opened:
                return on("search", "--like", next(opened.records(limit=1)).id, *arguments)(n)

        return job

    def last_hour(n: int) -> Cost:
        return on("list", "--since", format_utc(NOON_S + n * GAP_MS / 1000 - 3600))(n)

    def sync(n: int) -> Cost:
        options = "--data", (folder := fresh()), "--device-rate", 1e6
        with (
            serve_command(sys.executable, "-m", "edgekit", "serve", *options) as (url, _),
            open_database(folder) as database,
        ):
            environment = os.environ | {"EDGEKIT_TOKEN": Running(url, database).device("box").token}
            copy = shutil.copytree(inputs.store(n), fresh())
            return edgekit("sync", "--server", url, "--data", copy, env=environment)

    words = Maker().words
    jobs = {
        "`status`": on("status"),
        "`list --newest --limit 100`": on("list", "--newest", "--limit", 100),
        "`list --since`, the last hour": last_hour,
        "`list --json`, all": on("list", "--json"),
        "`search --text`, a rare word": on("search", "--text", words[5000]),
        "`search --text`, the commonest word": on("search", "--text", words[0]),
        "`search --like ID`": like(),
        "`search --like ID --source`": like("--source", "hdmi"),
        "`search --like ID --text`": like("--text", words[300]),
        "`search --like PICTURE`": on("search", "--like", inputs.pictures(1) / "0/0.jpg"),
        "`map`": on("map", "-o", "map.jpg"),
        "`backup`": lambda n: on("backup", fresh())(n),
        "`sync`, all": sync,
    }
    table("Records in the store", [1000, 100_000, 1_000_000], jobs)


def device() -> None:
    def update(_: int) -> Cost:
        """With a systemctl that does nothing, and a bundle that borrows this computer's libraries."""
        first, second = (whole_bundle(fresh(".bundle"), key) for _ in range(2))
        program = installed(fresh(), first).good / "bin/edgekit"
        (folder := fresh()).mkdir()
        (folder / "systemctl").symlink_to(shutil.which("true"))
        path = f"{folder}:{os.environ['PATH']}"
        return cost_of(program, "update", second, quiet=True, env=os.environ | {"PATH": path})

    def publish(_: int) -> Cost:
        edgekit("token", "add", "box", "--role", "device", "--data", folder := fresh())
        return edgekit("publish", bundle, "--data", folder)

    def flash(root_mb: int) -> Cost:
        Path("card.img").unlink(missing_ok=True)
        return edgekit("flash", inputs.disk_image(root_mb), "--bundle", bundle, "--to", "card.img")

    key, bundle = Ed25519PrivateKey.generate(), fresh(".bundle")
    edgekit("bundle", "--board", "pi5", "-o", bundle)
    jobs = {
        "`--version`": lambda _: edgekit("--version"),
        "`run demo`": lambda _: edgekit("run", "demo", "--data", fresh()),
        "`doctor`": lambda _: edgekit("doctor"),
        "`bench`": lambda _: edgekit("bench"),
        "`bundle`, its wheels fetched before": lambda _: edgekit("bundle", "--board", "pi5", "-o", bundle),
        "`publish`": publish,
        "`update`, without wheels or trial": update,
    }
    table("Commands with one size of input", [1], jobs)
    jobs = {
        "`flash`": flash,
        "Peer: xz, dd and cmp": lambda mb: cost_of(
            "sh", "-c", BY_HAND, "sh", inputs.disk_image(mb), "card.img"
        ),
    }
    table("MB of root file system, beside 512 of boot", [20, 250, 2500], jobs)


def training() -> None:
    def shapes(n: int) -> Path:
        return inputs.kept(f"shapes-{n}", lambda folder: export("shapes", "--pages", n, "-o", folder))

    folder, fonts = inputs.pictures, fresh()
    fonts.mkdir()
    (fonts / "plain.ttf").write_bytes(ImageFont.load_default(9).font_bytes)
    net = find_model("style", "default").folder / "net.float.onnx"
    like = "--like", "style/default", "--tolerance", 10
    jobs = {
        "`eval captions`": lambda n: export("eval", "captions", folder(n)),
        "`eval style`": lambda n: export("eval", "style", folder(n)),
        "`eval lines`": lambda n: export("eval", "lines", shapes(n), "--model", "circles"),
        "`shapes`": lambda n: export("shapes", "--pages", n, "-o", fresh()),
        "`convert`": lambda n: export("convert", net, "--samples", folder(n), *like, "-o", fresh()),
        "`train style --method paper`": lambda n: export(
            "train", "style", folder(n), "--method=paper", "-o", fresh()
        ),
    }
    table("`edgekit-export`, pictures", [10, 100, 1000], jobs)
    table("Pictures", [1, 10, 100], {"`signs`": lambda n: export("signs", folder(n), "-o", fresh(".json"))})
    data = {
        "captions": [folder(100), "--fonts", fonts],
        "style": [folder(100)],
        "lines": [shapes(10), "--start=circles"],
    }
    jobs = {
        f"`train {task}`": lambda n, task=task: export(
            "train", task, *data[task], "--steps", n, "-o", fresh()
        )
        for task in data
    }
    table("Steps, with export", [1, 10, 100], jobs)
    table("One size", [1], {"`hbop`": lambda _: export("hbop", "-o", fresh())})


def main() -> None:
    parts = {part.__name__: part for part in (pictures, video, store, device, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    inputs.FOLDER.mkdir(parents=True, exist_ok=True)
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as scratch:
            os.chdir(scratch)
            # The owner's key, store and ranking of back ends are left alone.
            os.environ.update({f"XDG_{kind}_HOME": f"{scratch}/own" for kind in ("CACHE", "CONFIG", "DATA")})
            parts[name]()


if __name__ == "__main__":
    main()

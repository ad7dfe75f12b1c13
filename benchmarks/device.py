"""Times `flash` beside the usual way to write and check an image, and the commands that a device runs."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.measure import cost_of, cost_of_edgekit, print_table

# As much work as `flash` does, less the bundle: write, flush, and read back against the source.
BY_HAND = 'xz -dcf "$1" | dd of="$2" bs=4M conv=fsync status=none && xz -dcf "$1" | cmp - "$2"'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="for a Pi")
    parser.add_argument("images", type=Path, nargs="+", help=".img or .img.xz")
    options = parser.parse_args()
    costs = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update({f"XDG_{name}_HOME": scratch for name in ("CACHE", "CONFIG", "DATA")})
        card = Path(scratch, "card.img")
        for image in options.images:
            costs[f"xz, dd and cmp: {image.name}"] = cost_of("sh", "-c", BY_HAND, "sh", image, card)
            card.unlink()
            flash = "flash", image, "--bundle", options.bundle, "--to", card
            costs[f"edgekit flash: {image.name}"] = cost_of_edgekit(*flash)
            card.unlink()
        for command in ("doctor", "bench"):
            costs[f"edgekit {command}"] = cost_of_edgekit(command)
    rows = ((name, cost.wall_s, cost.cpu_s, cost.peak_mb) for name, cost in costs.items())
    print_table(["Command", "Wall s", "CPU s", "Peak MB"], rows)


if __name__ == "__main__":
    main()

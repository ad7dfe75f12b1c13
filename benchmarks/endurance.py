"""Power cuts and a long day.

python -m benchmarks.endurance kills [--rounds 500]
python -m benchmarks.endurance soak [--hours 24]

Both use small generated frames, so that they take minutes.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measure import print_table
from tests.video.kills import kill_rounds
from tests.video.soak import soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["kills", "soak"])
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "kills":
            tally = kill_rounds(Path(scratch), options.rounds, options.seed)
            header = (
                "Kills",
                "After printing",
                "Revisions printed",
                "Lost",
                "Failed integrity checks",
                "Complaints",
            )
            print_table(header, [tally])
        else:
            hours, totals = soak(Path(scratch), options.hours)
            print_table(("After hour", "Resident MiB", "Of which its own", "Open files", "Threads"), hours)
            print_table(list(totals), [list(totals.values())])


if __name__ == "__main__":
    main()

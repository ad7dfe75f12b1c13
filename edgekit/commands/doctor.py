from typing import Annotated

import typer

from edgekit.commands._options import Data, Json
from edgekit.commands._output import print_json
from edgekit.commands._run_options import ConfigFile


def command(
    source: Annotated[
        str | None, typer.Option("--source", metavar="SOURCE", help="[default: the configured one]")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help="Only this check, such as camera. Repeats.")
    ] = None,
    config_file: ConfigFile = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Check the camera, runtimes, models, disk, clock, throttling and server. Exits with 1 if any fails.

    Example: sudo edgekit doctor
    """
    from edgekit.config import load_config, with_settings
    from edgekit.device.doctor import CHECKS, Doctor
    from edgekit.records import printable

    if not set(only or ()) <= set(CHECKS):
        raise typer.BadParameter(f"the checks are {', '.join(CHECKS)}", param_hint="--only")
    given = {"source": source, "data": data and str(data)}
    failed = False
    for check, finding in Doctor(lambda: with_settings(load_config(config_file), given)).examine(only or ()):
        failed |= finding.level == "fail"
        if as_json:
            print_json({"check": check, **finding._asdict()})
        else:
            fix = f"\n{'':17}Fix: {printable(finding.fix)}" if finding.fix else ""
            print(f"{finding.level:5} {check:11}{printable(finding.found)}{fix}", flush=True)
    raise typer.Exit(int(failed))

from typing import Annotated

import typer

from edgekit.commands._options import Backend, BackendName, Data, Json
from edgekit.commands._output import print_json, tell
from edgekit.commands._run_options import ConfigFile


def command(
    names: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME|FILE", help="Repeats. [default: those that `run` would use]"),
    ] = None,
    backend: Backend = BackendName.auto,
    threads: Annotated[int, typer.Option(min=1, metavar="N", help="`run` gives each model one.")] = 1,
    config_file: ConfigFile = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Time each back end and precision on this machine. From then on, `--backend auto` uses the winner.

    Example: sudo edgekit bench
    """
    from edgekit.config import load_config, with_settings
    from edgekit.device import bench
    from edgekit.engine import installed_backends, rankings_file

    config = with_settings(load_config(config_file), {"data": data and str(data)})
    models = [model for name in names for model in bench.models_named(name)] if names else None
    backends = installed_backends() if backend == BackendName.auto else [backend.value]
    for model in models or bench.models_in_use(config):
        timings = bench.time_model(model, backends, threads)
        if backend == BackendName.auto:
            bench.keep_ranking(model, timings)
        for timing in timings:
            winner = timing is timings[0]
            if as_json:
                facts = {"task": model.card.task, "model": model.identity, "threads": threads}
                print_json({**facts, **timing._asdict(), "winner": winner})
            else:
                row = f"{model.card.task:9}{model.identity:20} {timing.backend:7}{timing.precision:6}"
                print(f"{row}{timing.ms:9.2f} ms{'  fastest' if winner else ''}", flush=True)
    if backend == BackendName.auto:
        tell(f"The ranking is kept in {rankings_file()}")

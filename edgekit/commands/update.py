from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._options import Json
from edgekit.commands._output import print_json, tell


def command(
    bundle: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A bundle. [default: the one on the server]")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only check FILE's signature.")] = False,
    trial_s: Annotated[
        float, typer.Option("--trial", min=0, metavar="SECONDS", help="How long it must run well to be kept.")
    ] = 90,
    recover: Annotated[bool, typer.Option("--recover", hidden=True)] = False,
    scheduled: Annotated[bool, typer.Option("--scheduled", hidden=True)] = False,
    as_json: Json = False,
) -> None:
    """On a device: install a bundle beside the running version, and go back if it is not healthy.

    Example: sudo edgekit update pi5.bundle
    """
    from edgekit.device import signing
    from edgekit.device.layout import Layout
    from edgekit.device.updating import Updater

    if check and not bundle:
        raise typer.BadParameter("it needs a FILE", param_hint="--check")
    layout = Layout.of_this_program()
    if bundle and check:
        trusted = signing.read_trusted_keys(layout.trusted_keys) if layout else signing.own_keys()
        release = signing.verify(bundle, trusted).release
        if as_json:
            print_json({"release": release})
        else:
            print(f"{bundle}: {release}, with a trusted signature")
        return
    if bundle and not layout:
        signing.verify(bundle, None)  # that it is damaged is worth knowing anywhere
    updater = Updater(Layout.required(), tell, trial_s=trial_s)
    with updater.locked():
        if recover:
            return
        if bundle:
            changed = updater.install(bundle)
        else:
            from edgekit.config import load_config
            from edgekit.device.fetching import update_from_server

            sync = load_config(updater.layout.config).sync
            if scheduled and not sync.server:
                return
            if not sync.server:
                raise typer.BadParameter("name a bundle, since no server is configured", param_hint="FILE")
            changed = update_from_server(updater, sync, scheduled=scheduled)
        release = updater.installed.release
    if as_json:
        print_json({"release": release, "changed": changed})
    elif changed or not scheduled:
        print(f"Updated to {release}" if changed else f"Up to date: {release}")

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgekit.commands._options import Json
from edgekit.commands._output import print_json, progress, tell
from edgekit.errors import EdgekitError

if TYPE_CHECKING:
    from edgekit.device.flashing import Plan


def _option(metavar: str, help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text)


def command(
    image: Annotated[
        Path, typer.Argument(metavar="IMAGE", help="A stock .img or .img.xz, or Linux_for_Tegra.")
    ],
    bundle: Annotated[Path, _option("FILE", "From `edgekit bundle`.")],
    target: Annotated[Path, _option("TARGET", "A card or an image file; for a Jetson, a folder.", "--to")],
    hostname: Annotated[str | None, _option("NAME", "The device's name.", "--hostname")] = None,
    user: Annotated[str | None, _option("NAME", "The account to log in to. It gets no password.")] = None,
    ssh_keys: Annotated[
        list[Path] | None, _option("FILE", "A public key. Turns SSH on.", "--ssh-key")
    ] = None,
    wifi: Annotated[str | None, _option("NAME", "The Wi-Fi network.")] = None,
    wifi_password: Annotated[
        str | None, _option("TEXT", "'' for an open network. [default: EDGEKIT_WIFI_PASSWORD, or asked for]")
    ] = None,
    country: Annotated[str | None, _option("CODE", "For Wi-Fi, such as GB.")] = None,
    camera: Annotated[str | None, _option("NAME", "usb, hdmi-stick, csi or tc358743. [default: usb]")] = None,
    source: Annotated[str | None, _option("URL|PATH", "What to watch, if not that camera.")] = None,
    server: Annotated[str | None, _option("URL", "Where to send records, and fetch updates from.")] = None,
    token: Annotated[str | None, _option("TEXT", "The device's token. [default: EDGEKIT_TOKEN]")] = None,
    ca_file: Annotated[Path | None, _option("FILE", "The server's private certificate authority.")] = None,
    allow_http: Annotated[bool, typer.Option("--allow-http", help="Send the token unencrypted.")] = False,
    config_file: Annotated[Path | None, _option("FILE", "More settings for the device.", "--config")] = None,
    trust: Annotated[str | None, _option("KEY", "Accept a bundle that this key signed, not yours.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything, and write nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Erase the target without asking.")] = False,
    as_json: Json = False,
) -> None:
    """Write a card or image that installs edgekit at its first boot, offline.

    Example: edgekit flash raspios.img.xz --bundle pi5.bundle --to /dev/sdb --hostname lobby-1
    """
    from edgekit.device import signing
    from edgekit.device.choices import Choices
    from edgekit.device.flashing import Flasher

    if wifi is not None and wifi_password is None:
        wifi_password = os.environ.get("EDGEKIT_WIFI_PASSWORD")
        if wifi_password is None:
            _need_terminal("give the Wi-Fi password with --wifi-password, or '' for an open network")
            wifi_password = typer.prompt("Wi-Fi password", "", hide_input=True, show_default=False, err=True)
    choices = Choices(
        *(hostname, user, ssh_keys or [], wifi, wifi_password, country, camera, source),
        *(server, token, ca_file, allow_http, config_file),
    )
    trusted = [trust.lower()] if trust else signing.own_keys()
    try:
        flasher = Flasher(bundle, choices, trusted or None)
    except signing.UntrustedError as error:
        raise EdgekitError(f"{error}; if you know whose it is, give that key with --trust") from error
    if not trusted:
        tell(f"You have no signing key here. The device will trust {signing.read_seal(bundle).key}")

    def approve(plan: "Plan") -> bool:
        _show(plan, as_json)
        if plan.erases and not yes and not dry_run:
            _need_terminal(f"{target} ({plan.erases}) would be erased; add --yes to allow that")
            typer.confirm(f"Erase {target} ({plan.erases})?", abort=True, err=True)
        return not dry_run

    if not flasher.flash(image, target, approve, progress):
        tell("Dry run: nothing was written.")
    elif image.is_dir():
        tell(f"{target} is ready for NVIDIA's flash script.")
    else:
        tell(f"{target} is written, and read back right.")


def _need_terminal(otherwise: str) -> None:
    if not sys.stdin.isatty():
        raise EdgekitError(otherwise)


def _show(plan: "Plan", as_json: bool) -> None:
    if as_json:
        print_json(asdict(plan))
    else:
        print(f"Bundle      edgekit {plan.release} for {plan.board}")
        print(f"Target      {plan.target}" + (f" ({plan.erases})" if plan.erases else ""))
        print(f"First boot  through {plan.first_boot}")
        print(f"Files       {', '.join(plan.files)}", flush=True)
    for notice in plan.notices:
        tell(notice)

import typer

from edgekit_export.captions import commands as captions
from edgekit_export.lines import commands as lines
from edgekit_export.style import commands as style

command = typer.Typer(no_args_is_help=True, help="Train a model and export it.")
command.command("captions")(captions.train)
command.command("style")(style.train)
command.command("lines")(lines.train)

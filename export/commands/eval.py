import typer

from edgekit_export.captions import commands as captions
from edgekit_export.lines import commands as lines
from edgekit_export.style import commands as style

command = typer.Typer(no_args_is_help=True, help="Score a model on labelled data.")
command.command("captions")(captions.evaluate)
command.command("style")(style.evaluate)
command.command("lines")(lines.evaluate)

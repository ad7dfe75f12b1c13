"""Prints docs/commands.md from the commands' own help. `make docs` writes it, and a test checks it."""

from typer.main import get_command

from edgekit.cli import build_app

PROGRAMS = {"edgekit": "edgekit.commands", "edgekit-export": "edgekit_export.commands"}
HEAD = """# Command reference

This is the `--help` of every command, written by `make docs`. With `--json`, results go to standard output as
JSON Lines; messages and progress always go to standard error.
"""


def sections(command, name, parent=None):
    context = command.context_class(command, parent, name, terminal_width=104, max_content_width=104)
    yield f"{'###' if parent else '##'} {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for inner_name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from sections(inner, inner_name, context)


def reference():
    commands = {program: get_command(build_app(package)) for program, package in PROGRAMS.items()}
    return "\n".join(
        [HEAD, *(part for name, command in commands.items() for part in sections(command, name))]
    )


if __name__ == "__main__":
    print(reference(), end="")

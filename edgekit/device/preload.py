"""Run once in a new release, as root: the service may not write bytecode, and would compile at every start.

Importing compiles only what is used, a fraction of the libraries. It also shows that the release loads.
"""

import compileall
from importlib import import_module
from pathlib import Path

import edgekit

_USED = (
    "edgekit.commands.run",
    "edgekit.pipeline.run",
    "edgekit.sync.sender",
    "edgekit.device.fetching",
    "httpcore",
    "PIL.ImageFont",
)

if __name__ == "__main__":
    compileall.compile_dir(Path(edgekit.__file__).parent, quiet=1)
    for name in _USED:
        import_module(name)

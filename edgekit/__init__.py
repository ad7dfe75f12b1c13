"""Captions, style codes and line-art descriptors from video, on small devices."""

import os
from importlib import import_module
from typing import Any

# onnxruntime sends telemetry unless this is set before it initialises. Every import of an edgekit
# module runs this file first, and child processes inherit the setting.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"

# Imported on first use, so that a command pays only for the libraries that it needs.
_MODULE_OF = {
    "Caption": "edgekit.captions.detector",
    "CaptionDetector": "edgekit.captions.detector",
    "EdgekitError": "edgekit.errors",
    "LineDetector": "edgekit.lines.detector",
    "LineObject": "edgekit.lines.detector",
    "StyleEncoder": "edgekit.style.encoder",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'edgekit' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)

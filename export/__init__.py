"""Training, quantization, export and evaluation of edgekit's models."""

import edgekit  # noqa: F401 (turns onnxruntime's telemetry off before any module here loads it)

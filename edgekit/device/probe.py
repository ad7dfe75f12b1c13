"""The child process in which `doctor` tries one back end. A runtime built for a newer processor kills it.

It prints a line of JSON when the runtime has loaded, and another when the models have run.
"""

import json
import sys
from importlib import import_module

import msgspec

from edgekit.config import Config
from edgekit.errors import EdgekitError, ModelError


def _runtime(backend: str) -> str:
    from edgekit.engine import gpu_providers, tflite_package

    if backend == "tflite":
        import_module(f"{(name := str(tflite_package()))}.interpreter")
        return f"{name} {import_module(name).__version__}"
    return (
        f"onnxruntime {import_module('onnxruntime').__version__} on the {'GPU' if gpu_providers() else 'CPU'}"
    )


def _models(config: Config, backend: str) -> str:
    from edgekit.device.bench import load, models_in_use, sample_frame
    from edgekit.pipeline.models import load_reader

    frame, names = sample_frame(), []
    for model in models_in_use(config):
        for name in model.card.files:
            model.read(name)
        if model.chosen_file and not model.chosen_file.endswith(backend):
            continue
        found = load(model, backend, 1)(frame)
        # An owner's model may well have been taught to look for something else.
        if model.card.task == "captions" and model.card.name == "default" and not found:
            raise ModelError("the caption model runs, but does not find the demo's caption; install it again")
        names.append(f"{model.card.task} {model.identity}")
    if backend == "onnx" and (reader := load_reader(config)):
        names.append(f"reader {reader.path.stem}")
    return f"{', '.join(names)} run on {backend}"


if __name__ == "__main__":
    try:
        print(json.dumps(_runtime(sys.argv[1])), flush=True)
        print(
            json.dumps(_models(msgspec.json.decode(sys.stdin.read(), type=Config), sys.argv[1])), flush=True
        )
    except EdgekitError as error:
        sys.exit(str(error))

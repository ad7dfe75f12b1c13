from collections.abc import Callable

from edgekit.commands._batch import Fields, describe_pictures
from edgekit.commands._options import Backend, BackendName, Json, ModelName, Paths, Threads


def command(
    paths: Paths,
    model: ModelName = "default",
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Print each picture's 48-byte style code.

    Example: edgekit style drawings/ --json
    """
    from edgekit.cards import find_model
    from edgekit.style.encoder import StyleEncoder

    found = find_model("style", model)
    identity = found.identity

    def make_worker() -> Callable[[str], Fields]:
        encoder = StyleEncoder(found, backend=backend.value, threads=1)
        return lambda path: {"model": identity, "code": encoder.encode_file(path).hex()}

    describe_pictures(
        paths, make_worker, threads=threads, as_json=as_json, as_text=lambda found: found["code"]
    )

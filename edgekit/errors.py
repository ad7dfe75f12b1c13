"""The errors that edgekit raises on purpose. Commands print them as one line, without a traceback."""


class EdgekitError(Exception):
    """Something that the user can put right. The message names the cause and, if there is one, the fix."""


class InputError(EdgekitError):
    """A picture, video or other input cannot be used. The rest of its batch can go on."""


class ModelError(EdgekitError):
    """A model is unknown, damaged, or made for another task or a newer release."""


class MissingExtraError(EdgekitError):
    """A feature needs libraries that the core install leaves out."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra: run pip install '.[{extra}]' in edgekit's folder"
        )

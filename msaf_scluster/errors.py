"""The exception raised for invalid user input."""

import os


class InputError(ValueError):
    """A file, array or setting is invalid. The message names it and gives the cause.

    Attributes
    ----------
    path : str, path-like or None
        The file that the message names, if the error concerns a file.
    """

    path: str | os.PathLike[str] | None = None

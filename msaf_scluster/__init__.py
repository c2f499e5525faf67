"""Find a song's sections, and which of them repeat, at several levels of detail.

The public names are imported on first use, because the start-up hook imports this package in every Python process.
"""

from . import hook as _hook
from .version import __version__

__all__ = [
    "FUNCTIONS",
    "LEVEL_NAMES",
    "InputError",
    "Level",
    "Section",
    "Structure",
    "TempoSegment",
    "__version__",
    "analyze",
    "fit",
    "segment",
    "tabulate",
]

TYPE_CHECKING = False  # Importing `typing` for this flag would slow the start of every process.
if TYPE_CHECKING:
    from .api import analyze, segment
    from .batch.table import tabulate
    from .errors import InputError
    from .fine_tuning.api import fit
    from .level import Level
    from .rhythm.tempo_map import TempoSegment
    from .settings import FUNCTIONS, LEVEL_NAMES
    from .structure import Section, Structure
else:  # A type checker that saw `__getattr__` would accept any misspelled name.
    _DEFINING_MODULES = {
        "FUNCTIONS": "settings",
        "LEVEL_NAMES": "settings",
        "InputError": "errors",
        "Level": "level",
        "Section": "structure",
        "Structure": "structure",
        "TempoSegment": "rhythm.tempo_map",
        "analyze": "api",
        "fit": "fine_tuning.api",
        "segment": "api",
        "tabulate": "batch.table",
    }

    def __getattr__(name: str) -> object:
        if name not in _DEFINING_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_hook.install()

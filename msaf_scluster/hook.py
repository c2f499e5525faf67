"""Import hook that registers the algorithm and patches MSAF when a process imports it.

This module runs at the start of every Python process, so it imports only modules that are already loaded.
"""

import os
import sys

DISABLE_VARIABLE = "MSAF_SCLUSTER_NO_HOOK"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def install() -> None:
    """Add the import hook to `sys.meta_path`, and register the algorithm now if MSAF is already imported."""
    is_disabled = os.environ.get(DISABLE_VARIABLE, "") not in ("", "0")
    if is_disabled or _FINDER in sys.meta_path:
        return
    sys.meta_path.insert(0, _FINDER)
    if "msaf" in sys.modules:
        _run_callback("msaf")


class _PostImportFinder:
    """Delegates to the other finders, and runs a callback after a module in `_CALLBACKS` has been executed."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _CALLBACKS:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in finders)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        if not (hasattr(spec.loader, "exec_module") and hasattr(spec.loader, "__dict__")):  # It cannot be wrapped.
            return spec
        original = spec.loader.exec_module

        def execute_module(module: ModuleType) -> None:
            original(module)
            if module.__name__ == name:  # A zip archive has one loader for all its modules.
                _run_callback(name)

        vars(spec.loader)["exec_module"] = execute_module
        return spec


def _run_callback(module_name: str) -> None:
    """Run the callback of an imported module. A failure is logged, and never propagates into the import."""
    try:
        _CALLBACKS[module_name]()
    except Exception as error:
        import logging  # Unlike a warning, a log record cannot be turned into an exception by a filter.

        message = "msaf-scluster does not support this version of %s, and its hook failed: %r"
        logging.getLogger(__name__).warning(message, module_name, error)


def _prepare_msaf_import() -> None:
    from .msaf_plugin import patches

    patches.prepare_msaf_import()


def _register_algorithm() -> None:
    from .msaf_plugin import patches

    patches.register_algorithm(_import_segmenter)


def _import_segmenter() -> type:
    from .boundaries import Segmenter

    return Segmenter


def _patch_numba() -> None:
    if "msaf" in sys.modules:
        from .msaf_plugin import patches

        patches.patch_numba()


# MSAF imports its configuration parser before its other modules. librosa imports Numba on first use.
_CALLBACKS = {
    "msaf.configparser": _prepare_msaf_import,
    "msaf": _register_algorithm,
    "numba.np.ufunc.wrappers": _patch_numba,
}
_FINDER = _PostImportFinder()

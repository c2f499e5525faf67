"""In-memory patches of MSAF, listed in docs/repairs.md, and the functions that apply them.

Each module patches one module of MSAF, with one wrapper for each target. A target is written as "module:name" or
"module:Class.name", and is skipped if this version of MSAF lacks it.
"""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import scipy

from ..configuration import ALGORITHM_ID, DEFAULT_CONFIG

type Function = Callable[..., Any]


def register_algorithm(import_segmenter: Callable[[], type]) -> None:
    """Add the module `msaf.algorithms.laplacian` and apply the patches, once per process.

    Parameters
    ----------
    import_segmenter : callable
        Returns the `Segmenter` class. It is called on first use, so that `import msaf` does not load the analysis.

    Raises
    ------
    ImportError
        If this version of MSAF lacks something that the patches require. MSAF is then left unmodified.
    """
    import msaf

    if ALGORITHM_ID in msaf.algorithms.__all__:  # After `importlib.reload(msaf)`.
        return
    if not hasattr(msaf.config, "features_tmp_file"):
        raise ImportError(f"the algorithm {ALGORITHM_ID!r} requires the feature cache of MSAF 0.1")
    from . import algorithms, base, evaluation, input_output, run, utils

    for patch_module in (base, input_output, utils, algorithms, run, evaluation):
        patch_module.apply_patches()
    patch_numba()

    def get_attribute(name: str) -> type:
        if name != "Segmenter":
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return import_segmenter()

    module = ModuleType(f"msaf.algorithms.{ALGORITHM_ID}", "Segmentation by Laplacian spectral clustering.")
    vars(module).update(algo_id=ALGORITHM_ID, config=DEFAULT_CONFIG, is_boundary_type=True, is_label_type=True)
    vars(module).update(__getattr__=get_attribute, __all__=["algo_id", "config", "is_boundary_type", "is_label_type"])
    sys.modules[module.__name__] = module
    setattr(msaf.algorithms, ALGORITHM_ID, module)
    msaf.algorithms.__all__.append(ALGORITHM_ID)


def prepare_msaf_import() -> None:
    """Apply the patches that MSAF requires while it is being imported, before it reads its configuration."""
    vars(scipy).setdefault("inf", float("inf"))  # MSAF imports this name, which SciPy has removed.
    wrap_target("msaf.configparser:AddConfigVar", _add_config_variable)


def patch_numba() -> None:
    """Patch Numba's on-disk cache of librosa's compiled functions, if Numba is imported."""
    wrap_target("numba.np.ufunc.wrappers:_GufuncWrapper._compile_wrapper", _compile_wrapper)


def wrap_target(target: str, wrapper: Function, *, alias: str | None = None) -> None:
    """Replace a function or method. The replacement keeps the original's name and signature, so it can be pickled.

    Parameters
    ----------
    target : str
        The function or method.
    wrapper : callable
        Called with the original function, followed by the arguments of the call.
    alias : str, optional
        Another target that refers to the same function.
    """
    owner, name, value = _resolve_target(target)
    is_descriptor = isinstance(value, classmethod | staticmethod)
    original = value.__func__ if is_descriptor else value
    if not callable(original):
        return

    @wraps(original)
    def call_wrapper(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, type(value)(call_wrapper) if is_descriptor else call_wrapper)
    if alias is not None:
        owner, name, value = _resolve_target(alias)
        if value is original:
            setattr(owner, name, call_wrapper)


def replace_imported_module(target: str, **replacements: object) -> None:
    """Replace attributes of a library for one of MSAF's modules. Other users of the library see no change.

    Parameters
    ----------
    target : str
        The library under the name that MSAF's module imports it by.
    **replacements
        The new attributes.
    """
    owner, name, module = _resolve_target(target)
    if module is not None:
        setattr(owner, name, ModuleProxy(module, **replacements))


class ModuleProxy:
    """A proxy for `module` in which the attributes named in `replacements` have other values."""

    def __init__(self, module: object, **replacements: object) -> None:
        vars(self).update(replacements, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _resolve_target(target: str) -> tuple[Any, str, Any]:
    """Return the module or class that owns a target, the attribute's name, and its value or None."""
    module_name, _, path = target.partition(":")
    class_name, _, name = path.rpartition(".")
    module = sys.modules.get(module_name)
    owner = getattr(module, class_name, None) if class_name else module
    return owner, name, None if owner is None else inspect.getattr_static(owner, name, None)


def _add_config_variable(original: Function, name: str, doc: str, configparam: Any, *args: Any, **kwargs: Any) -> None:
    """Add our id to the fixed list against which MSAF validates the defaults in `MSAF_FLAGS` and .msafrc."""
    if name in ("default_bound_id", "default_label_id") and hasattr(configparam, "all"):
        configparam.all = (*configparam.all, ALGORITHM_ID)
    original(name, doc, configparam, *args, **kwargs)


def _compile_wrapper(original: Function, self: Any, wrapper_name: str) -> Any:
    """Recompile a cached wrapper that belongs to another kernel.

    Numba caches a generalized ufunc as a kernel and a wrapper that refers to it by name. When workers fill an empty
    cache concurrently, the two can come from different processes, and every later call crashes.
    """
    library = original(self, wrapper_name)
    if self.is_parfors or library.get_pointer_to_function(wrapper_name):
        return library
    self.cache.flush()
    return original(self, wrapper_name)

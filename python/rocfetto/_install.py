"""Finds the command and the tool library that were installed with this package."""

import importlib.machinery
import importlib.util
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

LIBRARY = "lib/rocfetto/librocfetto.so"


def prefix() -> Path:
    """The folder with `bin` and `lib`. Every way of installing puts the package somewhere below."""
    for folder in Path(__file__).absolute().parents:
        if (folder / LIBRARY).is_file():
            return folder
    raise ImportError(f"no folder above {__file__} has {LIBRARY}; install rocfetto's wheel again")


def load_native() -> ModuleType:
    """The tool library is the extension module too."""
    is_cpython = sys.implementation.name == "cpython" and sys.version_info >= (3, 10)
    if not is_cpython or sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise ImportError("rocfetto's module needs CPython 3.10 or later, with the GIL")
    name, path = "rocfetto._native", str(prefix() / LIBRARY)
    loader = importlib.machinery.ExtensionFileLoader(name, path)
    spec = importlib.machinery.ModuleSpec(name, loader, origin=path)
    return importlib.util.module_from_spec(spec)

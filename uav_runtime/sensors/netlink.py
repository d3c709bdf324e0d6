"""Loads only the parts of pyroute2 that are asked for."""

import importlib
import importlib.util
import sys
import threading
from typing import Any

_loading = threading.Lock()


def load(module: str) -> Any:
    """Import `pyroute2.<module>`.

    The package's `__init__` imports all of pyroute2: 12 MiB, against 4 for what the radios use. It is put off until
    something, such as a workload, asks the package for one of its names, so `from pyroute2 import IPRoute` still works.
    """
    with _loading:
        if "pyroute2" not in sys.modules and (spec := importlib.util.find_spec("pyroute2")) and (loader := spec.loader):
            package = importlib.util.module_from_spec(spec)

            def finish_import(name: str) -> Any:
                if importlib.util.find_spec(f"pyroute2.{name}"):
                    return importlib.import_module(f"pyroute2.{name}")
                if name.startswith("__") and name not in ("__all__", "__version__"):
                    raise AttributeError(name)
                del vars(package)["__getattr__"]
                loader.exec_module(package)
                return getattr(package, name)

            vars(package)["__getattr__"] = finish_import
            sys.modules["pyroute2"] = package
        return importlib.import_module(f"pyroute2.{module}")

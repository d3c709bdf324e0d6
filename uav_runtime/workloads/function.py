"""A user's Python callable as a workload."""

import importlib
import operator
import sys
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.workloads.base import Workload, hash_of, identify


def load(call: str, folder: str | None) -> Workload:
    module_name, _, name = call.partition(":")
    if folder and folder not in sys.path:
        sys.path.insert(0, folder)
    module = importlib.import_module(module_name)
    try:
        function = operator.attrgetter(name)(module)
    except AttributeError:
        raise UserError(f"{getattr(module, '__file__', module_name)} has no `{name}`") from None
    if not callable(function):
        raise UserError(f"{call} is a {type(function).__name__}, not a function")
    home = sys.modules.get(getattr(function, "__module__", ""), module)  # differs when `module` re-exports it
    files = [getattr(each, "__file__", None) for each in dict.fromkeys([module, home])]
    # Compiled modules differ between an Arm drone and an x86 edge, and Git on Windows rewrites line ends.
    sources = [Path(file).read_bytes().replace(b"\r\n", b"\n") for file in files if file and file.endswith(".py")]
    return Workload(lambda payload, _: function(payload), identify(hash_of(sources or [call.encode()]), call))

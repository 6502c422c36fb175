"""`entry_point`, which wraps the calls that a training loop makes into the loader."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

from filmstrip import _shutdown

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def entry_point(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Keeps `torch.compile` out of a function, and makes it safe from Ctrl-C and from exit."""

    @wraps(function)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        # As a decorator, `disable` would import the compiler, which takes seconds.
        call = torch.compiler.disable(_call) if torch.compiler.is_compiling() else _call
        result: _Result = call(function, args, kwargs)
        return result

    return guarded


def _call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if threading.current_thread() is not threading.main_thread():
        _shutdown.count_call(1)
        try:
            return function(*args, **kwargs)
        finally:
            _shutdown.count_call(-1)

    # Python only prints an exception that is raised in a finaliser, and one may be running when
    # Ctrl-C comes. The hook that collects them is a C function, so it cannot be interrupted.
    hook, unraised = sys.unraisablehook, list[Any]()
    try:
        sys.unraisablehook = unraised.append
        return function(*args, **kwargs)
    finally:
        sys.unraisablehook = hook
        for report in unraised:
            if isinstance(report.exc_value, KeyboardInterrupt | SystemExit):
                raise report.exc_value
            hook(report)

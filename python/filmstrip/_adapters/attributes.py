"""Reads another library's transform by its attributes, and refuses any that it does not know."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, TypeVar

from filmstrip._planning.form import UnplannableError

_Result = TypeVar("_Result")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def has_hooks(transform: object) -> bool:
    return any(getattr(transform, "__dict__", {}).get(name) for name in _HOOKS)


def settings_of(transform: object, ignored: Collection[str] = ()) -> dict[str, Any]:
    if has_hooks(transform):
        raise UnplannableError("it has hooks")
    public = {name: value for name, value in vars(transform).items() if not name.startswith("_")}
    return {name: value for name, value in public.items() if name not in ("training", *ignored)}


def refuse_unknown(names: Collection[str]) -> None:
    if names:
        raise UnplannableError(f"filmstrip does not know its {', '.join(sorted(names))}")


def require(name: str, value: object, *known: object) -> None:
    if value not in known:
        raise UnplannableError(
            f"its {name} is {value!r:.60}, and not {' or '.join(map(repr, known))}"
        )


@cache
def _parameters(make: Callable[..., Any]) -> tuple[set[str], set[str]]:
    """All of them, and those without a default."""
    parameters = inspect.signature(make).parameters
    return set(parameters), {
        name for name, each in parameters.items() if each.default is each.empty
    }


def read(make: Callable[..., _Result], transform: object, ignored: Collection[str] = ()) -> _Result:
    """Calls `make`, whose parameters are named like the attributes that it knows."""
    settings, (known, needed) = settings_of(transform, ignored), _parameters(make)
    refuse_unknown(settings.keys() - known)
    if missing := needed - settings.keys():
        raise UnplannableError(f"this version of it has no {', '.join(sorted(missing))}")
    return make(**settings)

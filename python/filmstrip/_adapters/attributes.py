"""Reads a library's transform by its attributes, but only if a call would do what they say.

That takes an object whose settings are all known, and whose code is as the library shipped it: on
the instance, on its classes, and in the library's functions that those call.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from torch import nn

from filmstrip._adapters.bytecode import (
    Snapshot,
    globals_named,
    is_from_library,
    is_long,
    members_of,
    names_in,
    package_of,
    reachable,
)
from filmstrip._planning.form import UnplannableError

_Result = TypeVar("_Result")
_MOST_WATCHED = 20_000
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
# What a class may define although no call of its objects runs it.
_NOT_CALLED_NAMES = """
    __init__ __post_init__ __init_subclass__ InitSchema __repr__ __str__ extra_repr __eq__ __hash__
    __module__ __doc__ __dict__ __weakref__ __annotations__ __annotate_func__ __annotations_cache__
    __firstlineno__ __static_attributes__ __abstractmethods__ _abc_impl __parameters__ __slotnames__
    __dataclass_fields__ __dataclass_params__ __match_args__ __replace__ __getstate__ __setstate__
"""
_NOT_CALLED = frozenset(_NOT_CALLED_NAMES.split())
# Of torch's classes, which many libraries extend, only these are on the way of a call.
_MODULE_CALL = ("__call__", "_wrapped_call_impl", "_call_impl", "forward", "__iter__")


def has_hooks(transform: object) -> bool:
    if not isinstance(transform, nn.Module):
        return False
    everywhere = vars(nn.modules.module)
    return any(getattr(transform, name) or everywhere.get(f"_global{name}") for name in _HOOKS)


def settings_of(transform: object, ignored: Collection[str] = ()) -> dict[str, Any]:
    """An object's public attributes."""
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
    """The names of all the parameters, and of those without a default."""
    parameters = inspect.signature(make).parameters
    needed = {name for name, each in parameters.items() if each.default is each.empty}
    return set(parameters), needed


def construct(make: Callable[..., _Result], settings: Mapping[str, Any]) -> _Result:
    """Calls `make`, whose parameters are named like the settings that it knows."""
    known, needed = _parameters(make)
    refuse_unknown(settings.keys() - known)
    if missing := needed - settings.keys():
        raise UnplannableError(f"this version of it has no {', '.join(sorted(missing))}")
    return make(**settings)


def as_base(transform: Any, base: type) -> Any:
    """The object as one of a library's very class, or None if a call would run its subclass."""
    if type(transform) is base:
        return transform
    names = _code_of(base).names

    def is_unused(name: str) -> bool:
        return not (name.startswith("__") or name in names or hasattr(base, name))

    for kind in set(type(transform).__mro__) - set(base.__mro__):
        for name, value in vars(kind).items():
            inherited = getattr(value, "__func__", value) is getattr(base, name, kind)
            if not (name in _NOT_CALLED or inherited or is_unused(name)):
                return None
    plain: Any = object.__new__(base)
    plain.__dict__ = {name: each for name, each in vars(transform).items() if not is_unused(name)}
    return plain


def require_shipped(transform: Any) -> None:
    """Refuses a library's object or function, unless all that a call would run is unchanged."""
    if has_hooks(transform):
        raise UnplannableError("it has hooks")
    code = _code_of(transform if isinstance(transform, FunctionType) else type(transform))
    if hidden := code.members & vars(transform).keys():
        raise UnplannableError(f"it has a {min(hidden)} of its own")
    if code.changed:
        raise UnplannableError(f"{code.changed} has been replaced")


class _LibraryCode:
    """Goes through all of a library's code that a class or function of it names.

    Attributes:
        changed: the name of something that is not the library's own, if there is one.
        names: all that the code mentions.
        members: the class's methods and tables, which an instance must not hide.
        snapshot: of all that was looked at.
    """

    def __init__(self, start: type | FunctionType) -> None:
        self.changed, self.names = "", set[str]()
        self._package = package_of(start)
        self._visited: set[int] = set()
        self._tables: list[dict[Any, Any]] = []  # among them, the classes' own
        self._globals: dict[tuple[int, str], tuple[dict[str, Any], str]] = {}
        self.members = {"_transformed_types"}  # where v2 lists the types that a transform changes
        if isinstance(start, type):
            self._note_members(start)
        self._pending: list[tuple[Any, str]] = [(start, start.__name__)]
        while self._pending:
            self._examine(*self._pending.pop())
        self.snapshot = Snapshot(self._tables, self._globals.values())

    def _visit(self, value: Any, name: str) -> None:
        if id(value) not in self._visited:
            self._visited.add(id(value))
            self._pending.append((value, name))

    def _examine(self, value: Any, name: str) -> None:
        if isinstance(value, type):
            if package_of(value) == self._package:
                for base in value.__mro__[:-1]:
                    self._visit_class(base)
        elif isinstance(value, FunctionType):
            self._visit_function(value, name)
        elif isinstance(value, staticmethod | classmethod | MethodType):
            self._visit(value.__func__, name)
        elif isinstance(value, property | partial):
            self._visit(value.fget if isinstance(value, property) else value.func, name)
        elif callable(value) and not is_from_library(type(value)):
            self.changed = name

    def _visit_class(self, kind: type) -> None:
        members = members_of(kind)
        if any(members is each for each in self._tables):
            return
        self._tables.append(members)
        for name, member in members.items():
            if name in _NOT_CALLED:
                if isinstance(member, FunctionType):
                    self.names |= names_in(member.__code__)
            elif package_of(kind) != "torch" or name in _MODULE_CALL:
                self._visit(member, f"{kind.__name__}.{name}")
                if isinstance(member, dict):  # a table, such as RandAugment's
                    self._tables.append(member)
                    for entry in member.values():
                        for part in entry if isinstance(entry, tuple) else [entry]:
                            self._visit(part, f"an entry of {kind.__name__}.{name}")

    def _visit_function(self, function: FunctionType, name: str) -> None:
        if not is_from_library(function):
            self.changed = name
            return
        for cell in function.__closure__ or ():  # it may be a decorator's
            with suppress(ValueError):
                self._visit(cell.cell_contents, name)
        self.names |= names_in(function.__code__)
        # A change of filmstrip's own functions would reach the plan too.
        if package_of(function) != self._package or self._package in ("filmstrip", "torch"):
            return
        for space, each in globals_named(function, lambda m: package_of(m) == self._package):
            if each in space:
                self._globals[id(space), each] = space, each
                place = f"{space['__name__']}.{each}"
                self._visit(space[each], place)
                if _stands_in_for(space[each], each):
                    self.changed = place

    def _note_members(self, kind: type) -> None:
        """It also finds a method that was replaced by that of another of the library's classes."""
        family = {base.__name__ for base in kind.__mro__}
        for base in kind.__mro__:
            for name, member in vars(base).items():
                function = getattr(member, "__func__", member)
                if isinstance(function, FunctionType | dict):
                    self.members.add(name)
                if isinstance(function, FunctionType) and name not in _NOT_CALLED:
                    owner, _, rest = function.__code__.co_qualname.partition(".")
                    if rest and "<locals>" not in rest and owner not in family:
                        self.changed = f"{base.__name__}.{name}"


def _stands_in_for(function: Any, name: str) -> bool:
    """Whether a library's function has the name of another that its module defines."""
    if (
        not isinstance(function, FunctionType)
        or function.__name__ == name
        or not is_from_library(function)
    ):
        return False
    module = sys.modules.get(function.__module__)
    read_code = getattr(getattr(module, "__loader__", None), "get_code", None)
    code = read_code(function.__module__) if read_code else None
    return any(getattr(each, "co_name", None) == name for each in getattr(code, "co_consts", ()))


_library_code: dict[Any, _LibraryCode] = {}


def _code_of(start: type | FunctionType) -> _LibraryCode:
    if start not in _library_code or not _library_code[start].snapshot.is_current():
        _library_code[start] = _LibraryCode(start)
    return _library_code[start]


def watch(transform: object) -> list[Snapshot] | None:
    """Snapshots of all that a translation of it has read, or None if that is too much to watch."""
    objects = reachable(transform, _MOST_WATCHED)
    if len(objects) == _MOST_WATCHED or any(map(is_long, objects)):
        return None
    kinds = (each if isinstance(each, type) else type(each) for each in objects)
    classes = {base for kind in kinds for base in kind.__mro__}
    functions = {each for each in objects if isinstance(each, FunctionType)}
    holders = [each for each in objects if not isinstance(each, ModuleType | type)]
    holders += [members_of(each) for each in classes if not is_from_library(each)]
    holders += [vars(nn.modules.module)[f"_global{name}"] for name in _HOOKS]
    own = (each for each in functions if not is_from_library(each))
    names = [place for each in own for place in globals_named(each, lambda _: True)]
    libraries = [
        _library_code[each].snapshot for each in _library_code.keys() & {*classes, *functions}
    ]
    return [Snapshot(holders, names), *libraries]

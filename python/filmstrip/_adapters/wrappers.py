"""Traces code that only hands the image from one transform to the next.

The code's instructions must all be plain ones: none of them branches, imports or stores outside the
call. A copy of it then runs on a stand-in for the image. All that the copy can reach is behind a
`_Proxy`, which lets it read attributes and pass the stand-in on, and calls nothing of the user's.
Whatever else the code tries raises an error, and it then stays Python.
"""

from __future__ import annotations

import builtins
import dis
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import EnumType
from functools import lru_cache
from operator import methodcaller
from types import (
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
)
from typing import Any, NoReturn

import numpy as np
from torch import nn

from filmstrip import _nests
from filmstrip._adapters import albumentations
from filmstrip._adapters.advice import python_code
from filmstrip._adapters.attributes import has_hooks, package_of
from filmstrip._adapters.nodes import (
    Branch,
    Chain,
    Node,
    Op,
    Outputs,
    Path,
    Python,
    ToArray,
    innermost,
)
from filmstrip._adapters.torchvision import version_of
from filmstrip._draws import Draws
from filmstrip._planning.form import UnplannableError
from filmstrip._planning.trace import Trace
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import Lambda, name_of

# Those of Python 3.11 to 3.14. An instruction of a later one is refused until it is listed.
_PLAIN_NAMES = """
    RESUME NOP EXTENDED_ARG PUSH_NULL POP_TOP POP_ITER COPY SWAP RETURN_VALUE RETURN_CONST
    LOAD_CONST LOAD_SMALL_INT LOAD_GLOBAL LOAD_ATTR LOAD_METHOD LOAD_DEREF LOAD_CLOSURE
    STORE_DEREF COPY_FREE_VARS MAKE_CELL MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE RETURN_GENERATOR
    YIELD_VALUE PRECALL KW_NAMES CALL CALL_KW CALL_FUNCTION_EX GET_ITER FOR_ITER END_FOR RERAISE
    JUMP_BACKWARD BUILD_LIST BUILD_TUPLE BUILD_MAP BUILD_CONST_KEY_MAP BUILD_SLICE BUILD_STRING
    FORMAT_VALUE FORMAT_SIMPLE LIST_APPEND LIST_EXTEND LIST_TO_TUPLE MAP_ADD DICT_MERGE
    DICT_UPDATE UNPACK_SEQUENCE BINARY_OP BINARY_SUBSCR BINARY_SLICE STORE_SUBSCR
"""
_PLAIN = frozenset(_PLAIN_NAMES.split())
_BUILTINS = (dict, enumerate, len, list, map, range, reversed, tuple, zip)
_CONSTANTS = (bool, int, float, str, type(None))
_MOST_CALLS = 1000
_TO_RGB = methodcaller("convert", "RGB")


@dataclass(eq=False)
class _ConvertToRGB(Transform):
    """PIL's `convert("RGB")`."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind != "pil":
            raise UnplannableError("it needs a PIL image")
        trace.form = replace(trace.form, channels=3)


def _refuse(*_: Any) -> NoReturn:
    raise TypeError("this is not a plain wrapper")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@lru_cache(256)
def _plain_globals(outermost: CodeType) -> frozenset[str] | None:
    """The global names that the code reads, or None if it is not plain."""
    names = set()
    for code in _codes(outermost):
        for each in dis.get_instructions(code):
            if not (each.opname in _PLAIN or each.opname.startswith(("LOAD_FAST", "STORE_FAST"))):
                return None
            if each.opname == "STORE_DEREF" and each.argval in code.co_freevars:
                return None
            if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and each.argval.startswith("__"):
                return None
            if each.opname == "LOAD_GLOBAL":
                names.add(each.argval)
    return frozenset(names)


@dataclass(eq=False)
class _Call:
    """The image after one more transform. The first call has none."""

    calls: list[_Call]  # all so far, in order
    transform: Any = None
    before: _Call | None = None

    def then(self, transform: Any) -> _Call:
        if len(self.calls) >= _MOST_CALLS:
            _refuse()
        self.calls.append(_Call(self.calls, transform, self))
        return self.calls[-1]

    def path(self) -> list[_Call]:
        return [*(self.before.path() if self.before else ()), self]


class _Hidden:
    """Holds a value where plain code cannot get at it."""

    def __init__(self, value: Any) -> None:
        vars(self)["__value"] = value

    __format__ = __repr__ = __hash__ = _refuse


def _held(hidden: _Hidden) -> Any:
    return vars(hidden)["__value"]


class _Target(_Hidden):
    pass


class _Image(_Hidden):
    def convert(self, mode: str) -> _Image:
        return _Image(_held(self).then(_TO_RGB)) if mode == "RGB" else _refuse()


class _Proxy(_Hidden):
    def __getattr__(self, name: str) -> Any:
        owner, lookup = _held(self), type(_held(self)).__getattribute__
        found = inspect.getattr_static(owner, name, vars(self))
        if found is vars(self):  # only a module's children are looked for elsewhere
            return _guarded(vars(owner)["_modules"][name])
        plain = isinstance(found, FunctionType | staticmethod | MemberDescriptorType)
        if isinstance(lookup, FunctionType) or not (
            plain or isinstance(owner, EnumType) or not hasattr(found, "__get__")
        ):
            _refuse()
        return _guarded(getattr(owner, name))

    def __iter__(self) -> Iterator[Any]:
        modules = _held(self)
        return (
            map(_guarded, modules) if type(modules) in (nn.ModuleList, nn.Sequential) else _refuse()
        )

    def __getitem__(self, index: int) -> Any:
        return list(self)[index]

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        callee, kinds = _held(self), [type(each) for each in (*inputs, *named.values())]
        if kinds == [_Image] and not named:
            return _Image(_held(inputs[0]).then(callee))
        if kinds == [_Image, _Target] and not named and _held(inputs[0]) is _held(inputs[1]):
            call = _held(inputs[0]).then(callee)
            return _Image(call), _Target(call)
        if kinds == [_Image] and "image" in named and albumentations.is_transform(callee):
            return MappingProxyType({"image": _Image(_held(named["image"]).then(callee))})
        if isinstance(callee, type) and callee.__module__.startswith(
            ("torchvision.transforms.", "filmstrip.transforms")
        ):
            inputs, named = _released((inputs, named))
            return _Proxy(callee(*inputs, **named))
        return _refuse()


def _guarded(value: Any) -> Any:
    if type(value) in _CONSTANTS or any(value is each for each in _BUILTINS):
        return value
    if type(value) in (list, tuple):
        return tuple(map(_guarded, value))
    if type(value) is dict and all(type(key) in _CONSTANTS for key in value):
        return MappingProxyType({key: _guarded(each) for key, each in value.items()})
    return _Proxy(value)


def _released(value: Any) -> Any:
    if type(value) is _Proxy:
        return _held(value)
    if type(value) in (list, tuple, dict):
        return _nests.map_items(value, _released)
    return value if type(value) in _CONSTANTS else _refuse()


def _guarded_copy(wrapper: Any) -> Callable[..., Any]:
    """The function that a call of the wrapper runs, cut off from all that is real."""
    if not isinstance(wrapper, FunctionType | MethodType):
        call = inspect.getattr_static(type(wrapper), "__call__")
        if call is nn.Module.__call__ and not has_hooks(wrapper):
            return _guarded_copy(wrapper.forward)
        wrapper = MethodType(call, wrapper)
    function: Any = wrapper.__func__ if isinstance(wrapper, MethodType) else wrapper
    if (names := _plain_globals(function.__code__)) is None:
        _refuse()
    scope = {
        name: _guarded(function.__globals__.get(name, getattr(builtins, name, _refuse)))
        for name in names
    }
    cells = tuple(CellType(_guarded(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, None, _guarded(function.__defaults__), cells)
    copy.__kwdefaults__ = dict(_guarded(function.__kwdefaults__ or {}))
    return MethodType(copy, _Proxy(wrapper.__self__)) if function is not wrapper else copy


def _last_calls(result: Any) -> Any:
    if type(result) in (list, tuple, dict):
        return _nests.map_items(result, _last_calls)
    return _held(result) if type(result) is _Image else _refuse()


def _outputs(wrapper: Any, targets: bool) -> tuple[Any, list[_Call]]:
    """What the wrapper returns, with a call in the place of each image, and all its calls."""
    first = _Call([])
    if not targets:
        result = _guarded_copy(wrapper)(_Image(first))
        return _last_calls(result), first.calls
    image, target = _guarded_copy(wrapper)(_Image(first), _Target(first))
    if (type(image), type(target)) != (_Image, _Target) or _held(image) is not _held(target):
        _refuse()
    return _held(image), first.calls


def _function_inside(wrapper: Any) -> Any:
    """The function of a Lambda that would give it the image, and leave targets alone."""
    kind = type(wrapper)
    if kind is Lambda or (package_of(kind), kind.__name__) == ("torchvision", "Lambda"):
        takes_any = getattr(wrapper, "types", (object,)) == (object,)
        return wrapper.lambd if takes_any and not has_hooks(wrapper) else None
    return None


def translate(
    wrapper: Any, translate_part: Callable[[Any, bool], Node], with_targets: bool
) -> Node | None:
    """The node of a plain wrapper, or else None."""
    name = name_of(wrapper)
    if wrapper is np.array or wrapper is np.asarray:
        return None if with_targets else Op(name, wrapper, ToArray(), takes_arrays=True)
    if wrapper is _TO_RGB:
        return Op("convert", wrapper, _ConvertToRGB())
    if function := _function_inside(wrapper):
        call = Lambda(function) if version_of(wrapper) == 1 else wrapper
        inner = translate_part(function, False)
        harmless = all(part.call is _TO_RGB for part in innermost(inner))
        if isinstance(inner, Python) or (with_targets and not harmless):
            return python_code(call, wrapper)
        return Chain(name, call, [inner])
    try:
        nest, calls = _outputs(wrapper, with_targets)
    except Exception:
        return None

    paths = [call.path() for call in _nests.leaves(nest, _Call)]
    steps = {call: translate_part(call.transform, with_targets) for call in calls}
    known = any(isinstance(part, Op) for step in steps.values() for part in innermost(step))
    unused = set(calls) - {call for path in paths for call in path}  # made for their effect alone
    if not known or unused:
        return None
    if isinstance(nest, _Call):
        return Chain(name, wrapper, list(steps.values()))

    def path_to(last: _Call) -> Path:
        path: list[Node | Branch] = []
        for call in last.path()[1:]:
            siblings = [other for other in calls if other.before is call.before]
            if sum(call.before in each for each in paths) > sum(call in each for each in paths):
                path.append(Branch(siblings.index(call)))
            path.append(steps[call])
        if sum(last in each for each in paths) > 1:
            # Whatever runs per sample before this would have to be shared with another output.
            path.append(Branch(len(calls)))
        return Path(path)

    return Outputs(name, wrapper, _nests.map_leaves(nest, path_to, _Call))

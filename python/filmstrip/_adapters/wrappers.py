"""Traces the user's own code, where it only hands the image from one transform to the next.

The code's instructions must be plain ones. A copy of it then runs on a stand-in for the image,
which tells its type and mode, takes arithmetic with numbers, and refuses all else. Whatever more
the copy can reach is behind a `_Proxy`, which lets it read attributes and pass the stand-in on, and
calls nothing of the user's. So every sample would take the way that the copy took. If the copy
raises any error, the code stays Python.
"""

from __future__ import annotations

import builtins
import inspect
import math
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, EnumType
from functools import partialmethod
from types import (
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NoReturn

import numpy as np
import torch
from torch import nn

from filmstrip import _nests
from filmstrip._adapters import albumentations, torchvision
from filmstrip._adapters.attributes import has_hooks, require_shipped
from filmstrip._adapters.bytecode import CONSTANTS, package_of, plain_globals
from filmstrip._adapters.nodes import (
    Chain,
    Context,
    Node,
    Op,
    Outputs,
    Python,
    ViewStart,
    as_transform,
    innermost,
    moves_pixels,
)
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip._planning import adjustments
from filmstrip._planning.form import UnplannableError
from filmstrip._planning.trace import Trace
from filmstrip.transforms import Lambda
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import name_of
from filmstrip.transforms._conversions import ToArray

_BUILTINS = (dict, enumerate, len, list, map, range, reversed, tuple, zip)
_NESTS = (list, tuple, dict)
_DEEPEST, _MOST_CALLS = 32, 1000


def translate(wrapper: Any, context: Context) -> Node | None:
    """The node of a plain wrapper, of a Lambda or of a known function, or else None."""
    if len(context.wrappers) >= _DEEPEST or any(wrapper is each for each in context.wrappers):
        return None
    context = replace(context, wrappers=(*context.wrappers, wrapper))
    if function := _function_inside(wrapper, context):
        return _lambda_node(wrapper, function, context)
    try:
        if not context.with_targets and (known := _function_node(wrapper)):
            return known
        return _Tracer(context).node(wrapper)
    except Exception:  # the copy may fail in any way, and its own call will show a real error
        return None


# Single steps


@dataclass(eq=False)
class _Convert(Transform):
    """PIL's `convert`, to RGB or L."""

    mode: str

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind != "pil":
            raise UnplannableError("it needs a PIL image")
        if self.mode == "L":
            adjustments.grayscale(trace)
        trace.form = replace(trace.form, channels=1 if self.mode == "L" else 3)


@dataclass(eq=False)
class _Scale(Transform):
    """Arithmetic on a tensor, whose result is floats: `gain` times each value, plus `offset`."""

    gain: float
    offset: float
    dtype: torch.dtype

    def _trace(self, trace: Trace, draws: Draws) -> None:
        white = round(self.gain * (trace.white or 255), 6)
        if white in (1, 255) and not self.offset:
            trace.white = int(white)
        else:
            trace.normalised = True
        trace.form = replace(trace.form, kind="tensor")
        trace.rescale(np.full(3, float(self.gain)), np.full(3, float(self.offset)), self.dtype)


# By the name of a tensor's method: the gain and the offset, given its number.
_ARITHMETIC: dict[str, Callable[[float], tuple[float, float]]] = {
    "add": lambda number: (1, number),
    "sub": lambda number: (1, -number),
    "rsub": lambda number: (-1, number),
    "mul": lambda number: (number, 0),
    "div": lambda number: (1 / number, 0),
}


@dataclass(frozen=True)
class _Bound:
    """A function, or the name of a method, with the arguments that follow the image."""

    function: Callable[..., Any] | str
    arguments: tuple[Any, ...] = ()
    named: tuple[tuple[str, Any], ...] = ()

    def __call__(self, image: Any) -> Any:
        if isinstance(self.function, str):
            return getattr(image, self.function)(*self.arguments)
        return self.function(image, *self.arguments, **dict(self.named))


def _function_node(function: Any, *arguments: Any, **named: Any) -> Op | None:
    """The node of a library's function of the image, if that is known."""
    call = _Bound(function, arguments, tuple(named.items()))
    if (function is np.array or function is np.asarray) and not (arguments or named):
        return Op(name_of(function), call, ToArray(), takes_arrays=True)
    if ours := torchvision.function_equal(function, *arguments, **named):
        return Op(name_of(function), call, ours, takes_arrays=function.__name__ == "to_tensor")
    return None


def _function_inside(wrapper: Any, context: Context) -> Any:
    """The function of a Lambda that would give it the image."""
    kind = type(wrapper)
    if kind is not Lambda and (package_of(kind), kind.__name__) != ("torchvision", "Lambda"):
        return None
    try:
        require_shipped(wrapper)
        context.require_fixed(wrapper)
    except ArgumentError:
        return None
    return wrapper.lambd if getattr(wrapper, "types", (object,)) == (object,) else None


def _lambda_node(wrapper: Any, function: Any, context: Context) -> Node:
    """Targets follow what a Lambda's function is known to do, though it is given only the image."""
    version = torchvision.version_of(wrapper)
    call = Lambda(function) if version == 1 else wrapper
    inner = replace(context, with_targets=False).translate(function)
    parts = list(innermost(inner))
    if not context.with_targets and not isinstance(inner, Python):
        return Chain(name_of(wrapper), call, [inner])
    # v2's gives its function the targets too.
    only_images = version != 2 or all(part.name == "convert" for part in parts)
    if context.with_targets and only_images and (whole := _as_one_op(inner, call)):
        return replace(whole, call=whole.transform) if moves_pixels(whole) else whole
    return context.python_code(call, wrapper)


def _as_one_op(node: Node, call: Any) -> Op | None:
    """A node as one step with this call, if it holds no Python code and has one output."""
    try:
        ours = as_transform(node)
    except UnplannableError:
        return None
    takes_arrays = getattr(next(innermost(node), None), "takes_arrays", True)
    return Op(node.name, call, ours, takes_arrays)


# What the copy of the code sees


def _refuse(*_: Any) -> NoReturn:
    raise TypeError("this is not a plain wrapper")


@dataclass(eq=False)
class _Call:
    """The image after one more step. The first call has none."""

    tracer: _Tracer
    node: Node | None = None
    before: _Call | None = None
    took_target: bool = True

    def path(self) -> list[_Call]:
        return [*(self.before.path() if self.before else ()), self]

    def context(self) -> Context:
        return self.tracer.context.after(*(call.node for call in self.path() if call.node))

    def example(self) -> Any:
        """An image of the type that samples have here."""
        form = self.context().form()
        return form.wrap(torch.zeros((form.channels, 1, 1), dtype=form.dtype, device="cpu"))

    def has_target(self, target: _Target) -> bool:
        return _held(target) is next(call for call in reversed(self.path()) if call.took_target)

    def then(self, node: Node, *, took_target: bool = False) -> _Image:
        calls = self.tracer.calls
        if len(calls) >= _MOST_CALLS:
            _refuse()
        if self.tracer.context.with_targets and not took_target:  # the target is to stay as it is
            whole = _as_one_op(node, Lambda(node.call))
            node = whole if whole and not moves_pixels(whole) else _refuse()
        calls.append(_Call(self.tracer, node, self, took_target))
        return _Image(calls[-1])

    def then_call(self, transform: Any) -> _Image:
        """The image after a transform that is given nothing else."""
        return self.then(replace(self.context(), with_targets=False).translate(transform))


class _Hidden:
    """Holds a value where plain code cannot get at it."""

    def __init__(self, value: Any) -> None:
        vars(self)["__value"] = value

    __format__ = __repr__ = __hash__ = __bool__ = __eq__ = _refuse


def _held(hidden: _Hidden) -> Any:
    return vars(hidden)["__value"]


def _arithmetic(image: _Image, name: str, number: Any) -> _Image:
    """The image after the tensor method of this name, which may be one that works in place."""
    call: _Call = _held(image)
    if type(number) not in (int, float) or not torch.is_tensor(example := call.example()):
        _refuse()
    gain, offset = _ARITHMETIC[name.removesuffix("_")](number)
    method = _Bound("__rsub__" if name == "rsub" else name, (number,))
    dtype = method(example).dtype
    if not (gain and math.isfinite(gain + offset) and dtype.is_floating_point):  # bytes wrap around
        _refuse()
    call.tracer.in_place |= name.endswith("_")
    return call.then(Op(name, method, _Scale(gain, offset, dtype)))


class _Target(_Hidden):
    """Stands in for the masks and boxes after some call."""


class _Image(_Hidden):
    """Stands in for the image after some call."""

    __add__ = __radd__ = partialmethod(_arithmetic, "add")
    __mul__ = __rmul__ = partialmethod(_arithmetic, "mul")
    __sub__ = partialmethod(_arithmetic, "sub")
    __rsub__ = partialmethod(_arithmetic, "rsub")
    __truediv__ = partialmethod(_arithmetic, "div")
    __iadd__ = partialmethod(_arithmetic, "add_")
    __imul__ = partialmethod(_arithmetic, "mul_")
    __isub__ = partialmethod(_arithmetic, "sub_")
    __itruediv__ = partialmethod(_arithmetic, "div_")

    def __getattr__(self, name: str) -> Any:
        call = _held(self)
        if name in ("mode", "dtype", "ndim"):
            return call.tracer.guarded(getattr(call.example(), name))
        if name.removesuffix("_") in ("add", "sub", "mul", "div"):
            return lambda number: _arithmetic(self, name, number)
        return _refuse()

    def convert(self, mode: str) -> _Image:
        if mode not in ("RGB", "L"):
            _refuse()
        image: _Image = _held(self).then(Op("convert", _Bound("convert", (mode,)), _Convert(mode)))
        return image

    def float(self) -> _Image:
        if not torch.is_tensor(_held(self).example()):
            _refuse()
        image: _Image = _held(self).then(Op("float", _Bound("float"), _Scale(1, 0, torch.float32)))
        return image


class _Proxy(_Hidden):
    """Stands in for any object of the real world. It holds the tracer and that object."""

    def __getattr__(self, name: str) -> Any:
        tracer, owner = _held(self)
        return tracer.attribute(owner, name)

    def __iter__(self) -> Iterator[Any]:
        tracer, modules = _held(self)
        if type(modules) not in (nn.ModuleList, nn.Sequential):
            _refuse()
        tracer.context.require_fixed(modules)
        return map(tracer.guarded, modules)

    def __getitem__(self, index: int) -> Any:
        return list(self)[index]

    def __bool__(self) -> bool:  # type: ignore[override]
        kind = type(_released(self))
        return _refuse() if hasattr(kind, "__bool__") or hasattr(kind, "__len__") else True

    def __eq__(self, other: object) -> bool:  # type: ignore[override]
        own = _released(self)
        is_singular = isinstance(own, type | Enum | torch.dtype)
        return bool(own == _released(other)) if is_singular else _refuse()

    __hash__ = _refuse

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        tracer, callee = _held(self)
        return tracer.call(callee, inputs, named)


def _released(value: Any) -> Any:
    """The real value behind what the copy holds. The image has none."""
    if type(value) is _Proxy:
        return _held(value)[1]
    if type(value) in _NESTS:
        return _nests.map_items(value, _released)
    is_real = type(value) in CONSTANTS or any(value is each for each in _BUILTINS)
    return value if is_real else _refuse()


def _example(value: Any) -> Any:
    """Something of the type that a value of the copy's stands for."""
    if type(value) is _Image:
        return _held(value).example()
    return value if type(value) in _NESTS else _released(value)


class _Tracer:
    """One run of a wrapper's copy, and the calls that it made."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.calls: list[_Call] = []
        self.in_place = False  # whether any call changes its input
        self._stand_ins: dict[int, tuple[Any, Any]] = {}  # by id: a real value, and the copy's
        self._containers: list[tuple[Any, list[Any]]] = []  # the copy's, with what they first held

    def node(self, wrapper: Any) -> Node | None:
        """Runs the copy, and gives the node of what it did."""
        name, nest = name_of(wrapper), self._run(wrapper)
        paths = [call.path() for call in _nests.leaves(nest, _Call)]
        steps = [call.node for call in self.calls if call.node]
        parts = [part for step in steps for part in innermost(step)]
        unused = set(self.calls).difference(*paths)  # calls made for their effect alone
        if unused or not paths or (parts and all(isinstance(part, Python) for part in parts)):
            return None
        if isinstance(nest, _Call):
            return Chain(name, wrapper, steps)
        if self.in_place:
            return None
        nest = _nests.map_leaves(
            nest, lambda last: Chain(name, wrapper, self._steps_to(last, paths)), _Call
        )
        return Outputs(name, wrapper, nest)

    def _run(self, wrapper: Any) -> Any:
        """What the wrapper returns, with a call in the place of each image."""

        def calls_in(result: Any) -> Any:
            if type(result) in _NESTS:
                return _nests.map_items(result, calls_in)
            return _held(result) if type(result) is _Image else _refuse()

        first, copy = _Call(self), self._copy_of(wrapper)
        if self.context.with_targets:
            result, target = copy(_Image(first), _Target(first))
            if type(target) is not _Target or not _held(result).has_target(target):
                _refuse()
        else:
            result = copy(_Image(first))
        for container, held in self._containers:  # a change of one would last, in the real world
            now = _contents(container)
            if len(now) != len(held) or any(map(operator.is_not, now, held)):
                _refuse()
        return calls_in(result)

    def _steps_to(self, last: _Call, paths: list[list[_Call]]) -> list[Node]:
        steps: list[Node] = []
        for call in last.path()[1:]:
            siblings = [other for other in self.calls if other.before is call.before]
            if sum(call.before in each for each in paths) > sum(call in each for each in paths):
                steps.append(ViewStart(number=siblings.index(call)))
            steps.append(call.node or _refuse())
        if sum(last in each for each in paths) > 1:
            # Whatever runs per sample before this would have to be shared with another output.
            steps.append(ViewStart(number=len(self.calls)))
        return steps

    def _copy_of(self, wrapper: Any) -> Callable[..., Any]:
        """The function that a call of the wrapper runs, cut off from all that is real."""
        if not isinstance(wrapper, FunctionType | MethodType):
            call = inspect.getattr_static(type(wrapper), "__call__")
            if call is nn.Module.__call__ and not has_hooks(wrapper):
                return self._copy_of(wrapper.forward)
            wrapper = MethodType(call, wrapper)
        function: Any = wrapper.__func__ if isinstance(wrapper, MethodType) else wrapper
        code, names = function.__code__, plain_globals(function.__code__)
        if names is None or self.context.effects.names & {*names, *code.co_freevars}:
            _refuse()
        real = ChainMap(function.__globals__, vars(builtins))
        scope = {name: self.guarded(real[name]) for name in names}
        cells = [CellType(self.guarded(cell.cell_contents)) for cell in function.__closure__ or ()]
        copy = FunctionType(code, scope, None, self.guarded(function.__defaults__), tuple(cells))
        copy.__kwdefaults__ = self.guarded(function.__kwdefaults__)
        return copy if function is wrapper else MethodType(copy, self.guarded(wrapper.__self__))

    def guarded(self, value: Any) -> Any:
        """What the copy gets in the place of a real value: the same for the same."""
        if type(value) in CONSTANTS or any(value is each for each in _BUILTINS):
            return value
        if id(value) not in self._stand_ins:
            stand_in: Any = _Proxy((self, value))
            if type(value) is tuple:
                stand_in = tuple(map(self.guarded, value))
            elif type(value) is list or (
                type(value) is dict and all(type(key) in CONSTANTS for key in value)
            ):
                self.context.require_fixed(value)
                stand_in = _nests.map_items(value, self.guarded).copy()
                self._containers.append((stand_in, _contents(stand_in)))
            self._stand_ins[id(value)] = value, stand_in
        return self._stand_ins[id(value)][1]

    def attribute(self, owner: Any, name: str) -> Any:
        """Reads an attribute, unless that would run code, or Python code may change it."""
        effects, shared = self.context.effects, isinstance(owner, type | ModuleType)
        if not shared:
            self.context.require_fixed(owner)
        if name in effects.names and (shared or hasattr(type(owner), name)):
            _refuse()
        found = inspect.getattr_static(owner, name, self)
        if found is self:  # only a module's children are looked for elsewhere
            return self.guarded(vars(owner)["_modules"][name])
        plain = isinstance(found, FunctionType | staticmethod | MemberDescriptorType)
        if isinstance(type(owner).__getattribute__, FunctionType) or not (
            plain or isinstance(owner, EnumType) or not hasattr(type(found), "__get__")
        ):
            _refuse()
        return self.guarded(getattr(owner, name))

    def call(self, callee: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """Stands in for a call of something real."""
        kinds = [type(each) for each in (*inputs, *named.values())]
        if any(callee is each for each in (isinstance, hasattr, type, torch.is_tensor)):
            return self.guarded(callee(_example(inputs[0]), *_released(inputs[1:2])))
        if kinds == [_Image] and not named:
            return _held(inputs[0]).then_call(callee)
        if kinds == [_Image, _Target] and not named and _held(inputs[0]).has_target(inputs[1]):
            call = _held(inputs[0])
            image = call.then(call.context().translate(callee), took_target=True)
            return image, _Target(_held(image))
        if kinds == [_Image] and "image" in named and albumentations.is_transform(callee):
            return MappingProxyType({"image": _held(named["image"]).then_call(callee)})
        if inputs and kinds[0] is _Image:
            node = _function_node(callee, *_released(inputs[1:]), **_released(named))
            return _held(inputs[0]).then(node or _refuse())
        if isinstance(callee, type) and callee.__module__.startswith(
            ("torchvision.transforms.", "filmstrip.transforms")
        ):
            return self.guarded(callee(*_released(inputs), **_released(named)))
        return _refuse()


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)

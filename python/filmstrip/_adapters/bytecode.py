"""What Python code can do, as far as its instructions tell. It needs only the standard library."""

from __future__ import annotations

import dis
import gc
import math
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

CONSTANTS = (bool, int, float, str, type(None))

# Those of Python 3.11 to 3.14. An instruction of a later one is refused until it is listed.
_PLAIN_NAMES = """
    RESUME NOP NOT_TAKEN EXTENDED_ARG PUSH_NULL POP_TOP POP_ITER COPY SWAP RETURN_VALUE RETURN_CONST
    LOAD_CONST LOAD_SMALL_INT LOAD_COMMON_CONSTANT LOAD_ASSERTION_ERROR LOAD_GLOBAL LOAD_ATTR
    LOAD_METHOD LOAD_DEREF LOAD_CLOSURE STORE_DEREF COPY_FREE_VARS MAKE_CELL MAKE_FUNCTION
    SET_FUNCTION_ATTRIBUTE RETURN_GENERATOR YIELD_VALUE PRECALL KW_NAMES CALL CALL_KW
    CALL_FUNCTION_EX GET_ITER FOR_ITER END_FOR RERAISE RAISE_VARARGS BUILD_LIST BUILD_TUPLE
    BUILD_MAP BUILD_CONST_KEY_MAP BUILD_SLICE BUILD_STRING FORMAT_VALUE FORMAT_SIMPLE
    FORMAT_WITH_SPEC CONVERT_VALUE LIST_APPEND LIST_EXTEND LIST_TO_TUPLE MAP_ADD DICT_MERGE
    DICT_UPDATE UNPACK_SEQUENCE UNPACK_EX BINARY_OP BINARY_SUBSCR BINARY_SLICE STORE_SUBSCR
    STORE_SLICE UNARY_NEGATIVE UNARY_NOT TO_BOOL COMPARE_OP CONTAINS_OP IS_OP
    INTRINSIC_STOPITERATION_ERROR INTRINSIC_LIST_TO_TUPLE
"""
_PLAIN = frozenset(_PLAIN_NAMES.split())
_PLAIN_FAMILIES = ("LOAD_FAST", "STORE_FAST", "JUMP_", "POP_JUMP_")
# What may stand right of `is`. None of them can give an image, whose identity a stand-in lacks.
_NAMED_VALUES = ("LOAD_CONST", "LOAD_COMMON_CONSTANT", "LOAD_GLOBAL", "LOAD_ATTR")

_STORES = ("STORE_ATTR", "STORE_GLOBAL", "DELETE_ATTR", "DELETE_GLOBAL")
_ITEM_STORES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
_ITEMS = "[items]"  # stands among names for the contents of a container or a tensor
_MUTATOR_NAMES = """
    append extend insert pop popitem remove clear update setdefault sort reverse shuffle
    setattr delattr vars globals __dict__ __setattr__ __setitem__ set_random_seed
"""
_MUTATORS = frozenset(_MUTATOR_NAMES.split())

# The libraries whose transforms are read, and those that their code calls.
_LIBRARY_NAMES = """
    filmstrip torch torchvision timm lightly albumentations albucore numpy scipy PIL cv2
    huggingface_hub pydantic pydantic_core typing_extensions
"""
_LIBRARIES = frozenset(_LIBRARY_NAMES.split()) | (sys.stdlib_module_names - {"unittest"})
# Of the standard library, only these have objects in which a user would keep a setting.
_OPAQUE = sys.stdlib_module_names - {"builtins", "argparse", "collections", "functools", "types"}
_MOST_OBJECTS, _LONGEST_CONTAINER = 1000, 256  # past these it is data, and not settings


def package_of(value: Any) -> str:
    """The package that defines a class, a function or a module."""
    if isinstance(value, FunctionType):  # `functools.wraps` would disguise its `__module__`
        name = value.__globals__.get("__name__", "")
    else:
        name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(name).partition(".")[0]


def is_from_library(value: type | FunctionType | ModuleType) -> bool:
    """Whether it comes from a library that filmstrip knows, and not from the user."""
    return package_of(value) in _LIBRARIES


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@lru_cache(4096)
def names_in(function: CodeType) -> frozenset[str]:
    """The names of all the globals and attributes that a function mentions."""
    return frozenset(name for code in _codes(function) for name in code.co_names)


@lru_cache(256)
def plain_globals(function: CodeType) -> frozenset[str] | None:
    """The globals that a function reads, if it is plain.

    Plain code does not import, catch errors, store outside the call or name special attributes.
    """
    names = set()
    for code in _codes(function):
        instructions = list(dis.get_instructions(code))
        for before, each in pairwise([instructions[0], *instructions]):
            name = each.argrepr if each.opname == "CALL_INTRINSIC_1" else each.opname
            if not (name in _PLAIN or name.startswith(_PLAIN_FAMILIES)):
                return None
            if name == "STORE_DEREF" and each.argval in code.co_freevars:
                return None
            if name in ("LOAD_ATTR", "LOAD_METHOD") and each.argval.startswith("__"):
                return None
            if name == "IS_OP" and before.opname not in _NAMED_VALUES:
                return None
            if name == "LOAD_GLOBAL":
                names.add(each.argval)
    return frozenset(names)


@lru_cache(256)
def _stores(function: CodeType) -> frozenset[str]:
    """The names that a function assigns outside its call, and _ITEMS if it may change some."""
    names = set()
    for code in _codes(function):
        for each in dis.get_instructions(code):
            outer = each.opname == "STORE_DEREF" and each.argval in code.co_freevars
            if outer or each.opname in _STORES:
                names.add(each.argval)
            elif each.opname in _ITEM_STORES:
                names.add(_ITEMS)
    named = names_in(function)
    in_place = any(name.endswith("_") and not name.startswith("_") for name in named)  # as `mul_`
    if in_place or named & _MUTATORS:
        names.add(_ITEMS)
    return frozenset(names)


def reachable(code: object, most: int = _MOST_OBJECTS) -> list[Any]:
    """The objects and functions that a call of `code` can get at, nearest first."""
    found, pending = dict[int, Any](), deque([code])
    while pending and len(found) < most:
        value = pending.popleft()
        if type(value) not in CONSTANTS and id(value) not in found:
            found[id(value)] = value
            pending += _within(value)
    return list(found.values())


def _within(value: Any) -> Iterable[Any]:
    if isinstance(value, ModuleType):
        return ()
    if isinstance(value, type):
        own = (base for base in value.__mro__ if not is_from_library(base))
        return [each for base in own for name, each in vars(base).items() if name != "__init__"]
    if isinstance(value, FunctionType):
        held = [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
        if not is_from_library(value):
            places = globals_named(value, lambda module: not is_from_library(module))
            held += [space.get(name) for space, name in places]
        return held
    return () if is_long(value) or package_of(type(value)) in _OPAQUE else gc.get_referents(value)


def is_long(value: Any) -> bool:
    return type(value) in (list, tuple, dict, set) and len(value) > _LONGEST_CONTAINER


def globals_named(
    function: FunctionType, enters: Callable[[ModuleType], bool]
) -> list[tuple[dict[str, Any], str]]:
    """Each name in a function, with each namespace where it may be looked up.

    Those are its globals, and any module named there that `enters` accepts, at any depth.
    """
    names, spaces = names_in(function.__code__), [function.__globals__]
    for space in spaces:
        for value in map(space.get, names):
            is_module = isinstance(value, ModuleType) and enters(value)
            if is_module and not any(vars(value) is each for each in spaces):
                spaces.append(vars(value))
    return [(space, name) for space in spaces for name in names]


@dataclass
class Effects:
    """What some Python code may change whenever it runs. Planning must read none of it.

    Attributes:
        objects: by id, all that code which stores anything can reach.
        names: what it assigns, which matters for the globals, cells, classes and modules that all
            code shares.
    """

    objects: dict[int, Any] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, codes: Iterable[object]) -> Effects:
        effects = cls()
        for code in codes:
            reached = reachable(code)
            own = [v for v in reached if isinstance(v, FunctionType) and not is_from_library(v)]
            if stored := {name for function in own for name in _stores(function.__code__)}:
                effects.objects |= {id(value): value for value in reached}
                effects.names |= stored
        return effects


class Snapshot:
    """What some objects and namespaces hold now, to tell quickly whether any of it was replaced."""

    def __init__(self, holders: Iterable[Any], names: Iterable[tuple[dict[str, Any], str]]) -> None:
        self._holders, places = list(holders), list(names)
        self._spaces, self._names = [space for space, _ in places], [name for _, name in places]
        # Small arrays and tensors can be settings, and are edited in place.
        arrays = (each for each in self._holders if hasattr(type(each), "tolist"))
        self._arrays = [each for each in arrays if math.prod(getattr(each, "shape", ())) <= 64]
        self._held, self._numbers = self._contents(), [each.tolist() for each in self._arrays]

    def is_current(self) -> bool:
        now = self._contents()
        same = len(now) == len(self._held) and all(map(operator.is_, now, self._held))
        return same and self._numbers == [each.tolist() for each in self._arrays]

    def _contents(self) -> list[Any]:
        return [*gc.get_referents(*self._holders), *map(dict.get, self._spaces, self._names)]


def members_of(kind: type) -> dict[str, Any]:
    """The very dict behind `vars` of a class."""
    members: dict[str, Any] = gc.get_referents(vars(kind))[0]
    return members

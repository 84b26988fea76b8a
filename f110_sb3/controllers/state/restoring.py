"""From the plain data that ``capturing`` made back to a user's objects.

An object that is already in its place is refilled, so that whatever else refers to it still does.
Others are made without calling their constructors, and only of classes that are already imported.
"""

import array
import collections
import datetime
import decimal
import functools
import itertools
import pathlib
import random
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.controllers.ros.stored_names import MOVED
from f110_sb3.controllers.state.capturing import CONTAINERS, Tree
from f110_sb3.controllers.state.introspection import Capturable, attributes_of, name_of, slots_of

_SPELLED = {
    "complex": complex,
    "Decimal": decimal.Decimal,
    "PurePath": pathlib.Path,
    "dtype": np.dtype,
    "datetime": datetime.datetime.fromisoformat,
}


def codes_within(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_within(constant)


def _present_name(module: str, path: str) -> tuple[str, str]:
    """Where a class or function of ours that a stored memory names is now."""
    name = f"{module}:{path}"
    matches = [old for old in MOVED if f"{name}.".startswith((f"{old}.", f"{old}:"))]
    if not matches:
        return module, path
    old = max(matches, key=len)
    module, _, path = (MOVED[old] + name[len(old) :]).partition(":")
    return module, path


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    return kinds[state["bit_generator"]](0)


class Restoring:
    """One walk over trees, in the order in which they were taken."""

    def __init__(
        self, modules: Mapping[str, types.ModuleType] | None = None, exact: bool = False
    ) -> None:
        """Names are looked up in ``modules`` first. ``exact`` removes attributes not saved."""
        self.lost: list[str] = []
        """What was not saved and is not there either."""
        self._modules = modules or {}
        self._exact = exact
        self._made: list[Any] = []
        self._refilled: set[int] = set()

    def give(self, live: Any, tree: Tree) -> Any:
        """What ``tree`` stands for. ``live`` is whatever is now in its place, or None."""
        if type(tree) is dict:
            if id(live) in self._refilled:
                live = None
            return getattr(self, f"_as_{tree['is']}")(live, tree)
        if type(tree) is np.ndarray:
            return self._array(live, tree)
        return tree

    def number(self, value: Any) -> Any:
        """The counterpart of ``Capturing.number``."""
        self._made.append(value)
        self._refilled.add(id(value))
        return value

    def upgrade(self) -> None:
        """Let our own objects adapt attributes that an earlier release saved."""
        for value in self._made:
            if isinstance(value, Capturable):
                value.upgrade_memory()

    def give_named(self, live: Mapping[str, Any], pairs: list[list[Tree]]) -> dict[str, Any]:
        return {name: self.give(live.get(name), tree) for name, tree in pairs}

    def _give_all(self, live: Iterable[Any], tree: Tree) -> list[Any]:
        if "plain" in tree:
            return tree["plain"]
        olds = itertools.chain(live, itertools.repeat(None))
        return [self.give(old, item) for item, old in zip(tree["items"], olds, strict=False)]

    def _find(self, name: list[str]) -> Any:
        module, path = name
        if module.startswith("f110_sb3.") and module not in sys.modules:
            module, path = _present_name(module, path)
        found: Any = self._modules.get(module) or sys.modules.get(module or "numpy")
        for step in filter(None, path.split(".")):
            found = getattr(found, step, None)
        return found

    def _class(self, live: Any, tree: Tree) -> Any:
        """A plug-in's module may have another name by now, so a class in its place comes first."""
        found = self._find(tree["class"])
        if not isinstance(found, type) and type(live).__qualname__ == tree["class"][1]:
            return type(live)
        if not isinstance(found, type):
            self.lost.append(f"an object of class {tree['class'][1]}")
            return None
        return found

    def _fill(self, value: Any, pairs: list[list[Tree]]) -> None:
        old = attributes_of(value)
        new = self.give_named(old, pairs)
        if self._exact:
            for name in old.keys() - new.keys():
                object.__delattr__(value, name)
        for name in new.keys() & slots_of(value.__class__):
            object.__setattr__(value, name, new.pop(name))
        if new:
            vars(value).update(new)

    def _array(self, live: Any, saved: NDArray) -> NDArray:
        fits = type(live) is np.ndarray and live.shape == saved.shape and live.dtype == saved.dtype
        if fits and live.flags.writeable and live.base is None and id(live) not in self._refilled:
            live[...] = saved
            return self.number(live)
        return self.number(saved.copy("K"))

    def _as_view(self, live: Any, tree: Tree) -> NDArray:
        number = len(self._made)
        self._made.append(None)
        base = self.give(getattr(live, "base", None), tree["base"])
        layout = (tree["shape"], np.dtype(tree["dtype"]))
        if layout[1].hasobject:
            raise ValueError("a saved view cannot hold objects")
        self._made[number] = np.ndarray(*layout, base.ravel("K"), tree["offset"], tree["strides"])
        return self._made[number]

    def _as_objects(self, live: Any, tree: Tree) -> NDArray:
        value = self.number(np.empty(tree["shape"], object))
        for index, item in enumerate(self._give_all(getattr(live, "flat", ()), tree)):
            value.reshape(-1)[index] = item
        return value

    def _as_masked(self, live: Any, tree: Tree) -> NDArray:
        return np.ma.array(tree["data"], mask=tree["mask"], copy=True)

    def _as_subarray(self, live: Any, tree: Tree) -> NDArray:
        return tree["data"].copy().view(self._class(live, tree) or np.ndarray)

    def _as_float(self, live: Any, tree: Tree) -> float:
        return float(tree["text"])

    def _as_scalar(self, live: Any, tree: Tree) -> np.generic:
        return np.dtype(tree["dtype"]).type(self.give(None, tree["of"]))

    def _as_element(self, live: Any, tree: Tree) -> np.generic:
        return tree["data"].copy()[0]

    def _as_tensor(self, live: Any, tree: Tree) -> Any:
        return sys.modules["torch"].tensor(tree["data"], device=tree["device"])

    def _as_same(self, live: Any, tree: Tree) -> Any:
        return self._made[tree["number"]]

    def _as_kept(self, live: Any, tree: Tree) -> Any:
        if type(live).__name__ != tree["class"]:
            self.lost.append(f"{tree['place']} (a {tree['class']})")
        return live

    def _as_buffer(self, live: Any, tree: Tree) -> Any:
        data = tree["data"].tobytes()
        if tree["code"] == "bytes":
            return data
        if tree["code"] == "bytearray":
            return self.number(bytearray(data))
        return self.number(array.array(tree["code"], data))

    def _as_tuple(self, live: Any, tree: Tree) -> tuple[Any, ...]:
        items = self._give_all(live if isinstance(live, tuple) else (), tree)
        kind = self._class(live, tree) or tuple
        return tuple.__new__(kind, items) if hasattr(kind, "_make") else tuple(items)

    def _as_frozenset(self, live: Any, tree: Tree) -> frozenset[Any]:
        return frozenset(self._give_all((), tree))

    def _as_container(self, live: Any, tree: Tree) -> Any:
        kind = self._class(live, tree) or (dict if "keys" in tree else list)
        base: Any = next(base for base in CONTAINERS if issubclass(kind, base))
        if issubclass(kind, collections.OrderedDict):
            base = collections.OrderedDict
        if type(live) is not kind or getattr(live, "maxlen", None) != tree.get("maxlen"):
            live = base.__new__(kind)
            if "maxlen" in tree:
                base.__init__(live, (), tree["maxlen"])
        self.number(live)
        if "keys" in tree:
            keys = self._give_all((), tree["keys"])
            items = self._give_all([dict.get(live, key) for key in keys], tree)
            base.clear(live)
            base.update(live, zip(keys, items, strict=True))
        else:
            items = self._give_all(() if base is set else live, tree)
            base.clear(live)
            (base.update if base is set else base.extend)(live, items)
        if "factory" in tree:
            live.default_factory = self.give(live.default_factory, tree["factory"])
        if "attributes" in tree:
            self._fill(live, tree["attributes"])
        return live

    def _as_random(self, live: Any, tree: Tree) -> random.Random:
        if not isinstance(live, random.Random):
            live = random.Random(0)
        live.setstate((random.Random.VERSION, tuple(tree["words"].tolist()), tree["gauss"]))
        return self.number(live)

    def _as_legacy(self, live: Any, tree: Tree) -> np.random.RandomState:
        if not isinstance(live, np.random.RandomState):
            live = np.random.RandomState(_bit_generator(tree["state"]))
        live.set_state(tree["state"])
        return self.number(live)

    def _as_generator(self, live: Any, tree: Tree) -> np.random.Generator:
        kind = tree["state"]["bit_generator"]
        if type(getattr(live, "bit_generator", None)).__name__ != kind:
            live = np.random.Generator(_bit_generator(tree["state"]))
        live.bit_generator.state = tree["state"]
        return self.number(live)

    def _as_spelled(self, live: Any, tree: Tree) -> Any:
        if str(live) == tree["text"] and not isinstance(live, str):
            return live
        return _SPELLED[tree["class"]](tree["text"])  # type: ignore[operator]

    def _as_count(self, live: Any, tree: Tree) -> Iterator[float]:
        words = tree["text"].removeprefix("count(").removesuffix(")").split(", ")
        return itertools.count(*(int(w) if w.lstrip("-").isdigit() else float(w) for w in words))

    def _as_range(self, live: Any, tree: Tree) -> range:
        return range(*self._give_all((), tree))

    def _as_slice(self, live: Any, tree: Tree) -> slice:
        return slice(*self._give_all((), tree))

    def _as_member(self, live: Any, tree: Tree) -> Any:
        return getattr(self._class(live, tree), str(tree["name"]), live)

    def _as_code(self, live: Any, tree: Tree) -> Any:
        if callable(live) and hasattr(live, "__name__") and name_of(live) == tree["name"]:
            return live
        found = self._find(tree["name"])
        if found is None and live is None:
            self.lost.append(".".join(tree["name"]))
        return live if found is None else found

    def _as_method(self, live: Any, tree: Tree) -> Any:
        owner = self.give(getattr(live, "__self__", None), tree["of"])
        return getattr(owner, tree["name"], live)

    def _as_cell(self, live: Any, tree: Tree) -> types.CellType:
        if not isinstance(live, types.CellType):
            live = types.CellType()
        self.number(live)
        if "of" in tree:
            old = None if live == types.CellType() else live.cell_contents
            live.cell_contents = self.give(old, tree["of"])
        return live

    def _as_closure(self, live: Any, tree: Tree) -> Any:
        module, path = tree["name"]
        number = len(self._made)
        found = getattr(getattr(live, "__code__", None), "co_qualname", None) == path
        self.number(live if found else None)
        cells = self._give_all(live.__closure__ or () if found else (), {"items": tree["cells"]})
        if not found:
            outer = getattr(self._find([module, path.partition(".<")[0]]), "__code__", None)
            codes = [c for c in codes_within(outer) if c.co_qualname == path] if outer else []
            if codes:
                code = min(codes, key=lambda code: abs(code.co_firstlineno - tree["line"]))
                scope = vars(self._find([module, ""]))
                live = types.FunctionType(code, scope, closure=tuple(cells))
            else:
                self.lost.append(f"the function {path}")
                live = types.SimpleNamespace(__defaults__=None, __kwdefaults__=None)
            self._made[number] = live
        defaults = self.give([live.__defaults__, live.__kwdefaults__], tree["defaults"])
        live.__defaults__ = defaults[0]
        live.__kwdefaults__ = defaults[1]
        self._fill(live, tree["attributes"])
        return live

    def _as_partial(self, live: Any, tree: Tree) -> Any:
        olds = (live.func, live.args, live.keywords) if isinstance(live, functools.partial) else ()
        function, arguments, keywords = self._give_all(olds, tree)
        return functools.partial(function, *arguments, **keywords)

    def _as_object(self, live: Any, tree: Tree) -> Any:
        kind = self._class(live, tree) or types.SimpleNamespace
        if type(live) is not kind:
            live = kind() if kind is types.SimpleNamespace else object.__new__(kind)
        self.number(live)
        self._fill(live, tree["attributes"])
        return live

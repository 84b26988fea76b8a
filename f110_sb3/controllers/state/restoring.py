"""From the plain data that ``capturing`` made back to a user's objects.

An object that is already in its place is refilled, so that whatever else refers to it still does.
Others are made without calling their constructors.
"""

from __future__ import annotations

import array
import collections
import functools
import importlib
import itertools
import logging
import operator
import random
import re
import sys
import types
import weakref
from typing import Any, Iterable, Iterator, Mapping

import numpy as np

from f110_sb3.controllers.ros.stored_names import MOVED
from f110_sb3.controllers.spec import Tree
from f110_sb3.controllers.state.capturing import CONTAINERS, FROM_TEXT, LOCKS
from f110_sb3.controllers.state.introspection import (
    Capturable,
    attributes_of,
    codes_in_module,
    find_named,
    identity,
    is_empty,
    slots_of,
)

_COMPOUND = (dict, np.ndarray)
"""Any other tree stands for itself."""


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
        """
        Args:
            modules: The controller's private modules, in which names are looked up first.
            exact: Whether to remove attributes that were not saved, and to import a library that
                the saved episode had imported and this process has not.
        """
        self.lost: list[str] = []
        """What was not saved and is not there either."""
        self._modules = modules or {}
        self._exact = exact
        self._found: dict[tuple[str, str], Any] = {}
        self._made: list[Any] = []
        self._refilled: set[int] = set()

    def give(self, live: Any, tree: Tree) -> Any:
        """What ``tree`` stands for. ``live`` is whatever is now in its place, or None."""
        if type(tree) is dict:
            if identity(live) in self._refilled:
                live = None
            return _BY_KIND[tree["is"]](self, live, tree)
        if type(tree) is np.ndarray:
            return self._array(live, tree)
        return tree

    def _number(self, value: Any) -> Any:
        """The counterpart of ``Capturing._number``."""
        self._made.append(value)
        self._refilled.add(identity(value))
        return value

    def upgrade(self) -> None:
        """Let our own objects adapt attributes that an earlier release saved."""
        for value in self._made:
            if isinstance(value, Capturable):
                value.upgrade_memory()

    def give_named(self, live: Mapping[str, Any], pairs: list[list[Tree]]) -> dict[str, Any]:
        return {
            name: self.give(live.get(name), tree) if type(tree) in _COMPOUND else tree
            for name, tree in pairs
        }

    def _give_all(self, live: Iterable[Any], tree: Tree) -> list[Any]:
        if "plain" in tree:
            return tree["plain"]
        olds = itertools.chain(live, itertools.repeat(None))
        return [self.give(old, item) for item, old in zip(tree["items"], olds)]

    def _find(self, name: list[str]) -> Any:
        module, path = name
        if (module, path) not in self._found:
            self._found[module, path] = self._look_up(module, path)
        return self._found[module, path]

    def _look_up(self, module: str, path: str) -> Any:
        if module.startswith("f110_sb3.") and module not in sys.modules:
            module, path = _present_name(module, path)
        is_imported = not module or module in sys.modules or module in self._modules
        if self._exact and not is_imported:
            importlib.import_module(module)
        return find_named([module, path], self._modules)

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
        if self._exact and old.keys() != new.keys():
            for name in old.keys() - new.keys():
                object.__delattr__(value, name)
        for name in slots_of(value.__class__):
            if name in new:
                object.__setattr__(value, name, new.pop(name))
        if new:
            vars(value).update(new)

    def _array(self, live: Any, saved: np.ndarray) -> np.ndarray:
        is_own = type(live) is np.ndarray and live.base is None and live.flags.writeable
        layout = (saved.dtype, saved.shape, saved.strides)
        fits = is_own and (live.dtype, live.shape, live.strides) == layout
        if fits and identity(live) not in self._refilled:
            live[...] = saved
            return self._number(live)
        return self._number(saved.copy("K"))

    def _as_view(self, live: Any, tree: Tree) -> np.ndarray:
        number = len(self._made)
        self._made.append(None)
        base = self.give(getattr(live, "base", None), tree["base"])
        layout = (tree["shape"], np.dtype(tree["dtype"]))
        if layout[1].hasobject:
            raise ValueError("a saved view cannot hold objects")
        view = np.ndarray(*layout, base.ravel("K"), tree["offset"], tree["strides"])
        view.flags.writeable = tree.get("writeable", True)
        self._made[number] = view
        return view

    def _as_objects(self, live: Any, tree: Tree) -> np.ndarray:
        value = self._number(np.empty(tree["shape"], object))
        for index, item in enumerate(self._give_all(getattr(live, "flat", ()), tree)):
            value.reshape(-1)[index] = item
        return value

    def _as_subclassed(self, live: Any, tree: Tree) -> np.ndarray:
        value = self._number(tree["data"].copy("K").view(self._class(live, tree) or np.ndarray))
        self._fill(value, tree["attributes"])
        return value

    def _as_torch(self, live: Any, tree: Tree) -> Any:
        torch = self._find(["torch", ""])
        tensor = torch.tensor(tree["data"], device=tree["device"])
        if tree["parameter"]:
            tensor = torch.nn.Parameter(tensor, requires_grad=False)
        return self._number(tensor.requires_grad_(tree["requires_grad"]))

    def _as_torch_name(self, live: Any, tree: Tree) -> Any:
        if tree["class"] == "device":
            return self._find(["torch", "device"])(tree["text"])
        return self._find(["torch", tree["text"].partition(".")[2]])

    def _as_geometry(self, live: Any, tree: Tree) -> Any:
        geometry = self._find(["shapely.wkb", "loads"])(tree["wkb"].tobytes())
        if tree["class"][1] == "LinearRing":  # the format stores a ring as a line
            return self._find(["shapely.geometry", "LinearRing"])(geometry)
        return geometry

    def _as_kd_tree(self, live: Any, tree: Tree) -> Any:
        value = self._number(
            self._find(["scipy.spatial", "cKDTree"]).__new__(self._class(live, tree))
        )
        value.__setstate__(tuple(self._give_all((), tree)))
        return value

    def _as_pattern(self, live: Any, tree: Tree) -> re.Pattern:
        return re.compile(*self._give_all((), tree))

    def _as_logger(self, live: Any, tree: Tree) -> logging.Logger:
        return logging.getLogger(tree["name"])

    def _as_lock(self, live: Any, tree: Tree) -> object:
        makers = {kind.__name__: make for kind, make in LOCKS.items()}
        return self._number(makers[tree["class"]]())

    def _as_weak(self, live: Any, tree: Tree) -> weakref.ref:
        return weakref.ref(self.give(None, tree["of"]))

    def _as_float(self, live: Any, tree: Tree) -> float:
        return float(tree["text"])

    def _as_scalar(self, live: Any, tree: Tree) -> np.generic:
        return np.dtype(tree["dtype"]).type(self.give(None, tree["of"]))

    def _as_element(self, live: Any, tree: Tree) -> np.generic:
        return tree["data"].copy()[0]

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
            return self._number(bytearray(data))
        return self._number(array.array(tree["code"], data))

    def _as_tuple(self, live: Any, tree: Tree) -> tuple[Any, ...]:
        items = self._give_all(live if isinstance(live, tuple) else (), tree)
        kind = self._class(live, tree) or tuple
        return tuple.__new__(kind, items) if hasattr(kind, "_make") else tuple(items)

    def _as_frozenset(self, live: Any, tree: Tree) -> frozenset[Any]:
        return frozenset(self._give_all((), tree))

    def _as_list(self, live: Any, tree: Tree) -> list[Any]:
        live = self._number(live if type(live) is list else [])
        live[:] = self._give_all(live, tree["of"]) if tree["of"] else ()
        return live

    def _as_dict(self, live: Any, tree: Tree) -> dict[Any, Any]:
        live = self._number(live if type(live) is dict else {})
        keys = self._give_all((), tree["keys"]) if tree["keys"] else []
        items = self._give_all(map(live.get, keys), tree["of"]) if keys else []
        live.clear()
        live.update(zip(keys, items))
        return live

    def _as_container(self, live: Any, tree: Tree) -> Any:
        kind = self._class(live, tree) or (dict if "keys" in tree else list)
        base: Any = kind
        if kind not in CONTAINERS:
            base = next(base for base in CONTAINERS if issubclass(kind, base))
        if issubclass(kind, collections.OrderedDict):
            base = collections.OrderedDict
        if type(live) is not kind or getattr(live, "maxlen", None) != tree.get("maxlen"):
            live = base.__new__(kind)
            if "maxlen" in tree:
                base.__init__(live, (), tree["maxlen"])
        self._number(live)
        if "keys" in tree:
            keys = self._give_all((), tree["keys"])
            items = self._give_all([dict.get(live, key) for key in keys], tree)
            base.clear(live)
            for key, item in zip(keys, items):
                base.__setitem__(live, key, item)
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
        return self._number(live)

    def _as_legacy(self, live: Any, tree: Tree) -> np.random.RandomState:
        if not isinstance(live, np.random.RandomState):
            live = np.random.RandomState(_bit_generator(tree["state"]))
        live.set_state(tree["state"])
        return self._number(live)

    def _as_generator(self, live: Any, tree: Tree) -> np.random.Generator:
        kind = tree["state"]["bit_generator"]
        if type(getattr(live, "bit_generator", None)).__name__ != kind:
            live = np.random.Generator(_bit_generator(tree["state"]))
        live.bit_generator.state = tree["state"]
        return self._number(live)

    def _as_spelled(self, live: Any, tree: Tree) -> Any:
        if str(live) == tree["text"] and not isinstance(live, str):
            return live
        readers = {kind.__name__: read for kind, read in FROM_TEXT.items()}
        return readers[tree["class"]](tree["text"])

    def _as_counter(self, live: Any, tree: Tree) -> Iterator[float]:
        return self._number(self._as_count(live, tree))

    def _as_range(self, live: Any, tree: Tree) -> range:
        return range(*self._give_all((), tree))

    def _as_slice(self, live: Any, tree: Tree) -> slice:
        return slice(*self._give_all((), tree))

    def _as_member(self, live: Any, tree: Tree) -> Any:
        return getattr(self._class(live, tree), str(tree["name"]), live)

    def _as_code(self, live: Any, tree: Tree) -> Any:
        found = self._find(tree["name"])
        if found is None and live is None:
            self.lost.append(".".join(tree["name"]))
        return live if found is None else found

    def _as_method(self, live: Any, tree: Tree) -> Any:
        owner = self.give(getattr(live, "__self__", None), tree["of"])
        return getattr(owner, tree["name"], live)

    def _as_bound(self, live: Any, tree: Tree) -> types.MethodType:
        parts = (live.__func__, live.__self__) if isinstance(live, types.MethodType) else ()
        return types.MethodType(*self._give_all(parts, tree))

    def _as_cell(self, live: Any, tree: Tree) -> types.CellType:
        if not isinstance(live, types.CellType):
            live = types.CellType()
        self._number(live)
        if "of" in tree:
            old = None if is_empty(live) else live.cell_contents
            live.cell_contents = self.give(old, tree["of"])
        return live

    def _code_of(self, tree: Tree) -> types.CodeType | None:
        """A function's code, found by its name and line. Its file may have been edited since."""
        module, path = tree["name"]
        home = self._find([module, ""])
        namesakes = codes_in_module(home).get(path.rpartition(".")[2], []) if home else []
        nearest = sorted(namesakes, key=lambda code: abs(code.co_firstlineno - tree["line"]))
        return next(iter(nearest[tree.get("nth", 0) :]), None)

    def _as_closure(self, live: Any, tree: Tree) -> Any:
        module, path = tree["name"]
        code = self._code_of(tree)
        live_code = live.__code__ if isinstance(live, types.FunctionType) else None
        # A plug-in's module may have another name by now. Then the function's own name must do.
        is_namesake = live_code and live_code.co_name == path.rpartition(".")[2]
        is_there = live_code == code if code else is_namesake
        number = len(self._made)
        self._number(live if is_there else None)
        cells = self._give_all(live.__closure__ or () if is_there else (), {"items": tree["cells"]})
        has_cells = is_there and all(map(operator.is_, cells, live.__closure__ or ()))
        if code and not has_cells:
            live = types.FunctionType(code, vars(self._find([module, ""])), closure=tuple(cells))
        elif not is_there:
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
        self._number(live)
        self._fill(live, tree["attributes"])
        return live

    # Release 0.2.0 wrote these four without numbering them.

    def _as_masked(self, live: Any, tree: Tree) -> np.ndarray:
        return np.ma.array(tree["data"], mask=tree["mask"], copy=True)

    def _as_subarray(self, live: Any, tree: Tree) -> np.ndarray:
        return tree["data"].copy().view(self._class(live, tree) or np.ndarray)

    def _as_tensor(self, live: Any, tree: Tree) -> Any:
        return self._find(["torch", "tensor"])(tree["data"], device=tree["device"])

    def _as_count(self, live: Any, tree: Tree) -> Iterator[float]:
        words = tree["text"][len("count(") : -1].split(", ")
        return itertools.count(*(int(w) if w.lstrip("-").isdigit() else float(w) for w in words))


_BY_KIND = {
    name[len("_as_") :]: method
    for name, method in vars(Restoring).items()
    if name.startswith("_as_")
}
"""The method for each value of a tree's ``is``."""

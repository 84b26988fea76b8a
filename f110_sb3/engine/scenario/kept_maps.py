"""The copies of a user's maps that a folder keeps, under ``maps/<digest of their contents>``."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f110_sb3.config import paths
from f110_sb3.config.origin import digest, map_references
from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.config.trees import dig
from f110_sb3.config.yaml_io import dump_yaml, read_document
from f110_sb3.sim.maps.line_files import find_line
from f110_sb3.sim.maps.load import map_files
from f110_sb3.store.files import atomic


def is_kept_maps(path: Path) -> bool:
    """Whether ``path`` is a folder of such copies, and of nothing else."""
    if path.name != "maps" or not path.is_dir():
        return False
    return all(re.fullmatch(r"[0-9a-f]{16}", inner.name) for inner in path.iterdir())


@dataclass(frozen=True)
class MapCopy:
    name: str
    """The file that a scenario names."""
    contents: dict[str, bytes]

    @classmethod
    def read(cls, path: Path, scenario: Mapping[str, Any]) -> "MapCopy":
        """A map, or a centerline, that the resolved ``scenario`` names."""
        contents = {path.name: path.read_bytes()}
        if path.suffix.lower() not in (".yaml", ".yml"):
            return cls(path.name, contents)
        options = MapOptions.model_validate(dig(scenario, ("environment", "map_options"), {}))
        files = map_files(path, options.model_copy(update={"centerline": None}))
        contents[files["image"].name] = files["image"].read_bytes()
        meta = read_document(path).data
        if meta["image"] != files["image"].name:
            contents[path.name] = dump_yaml(meta | {"image": files["image"].name}).encode()
        if "centerline" in files:
            contents[files["centerline"].name] = files["centerline"].read_bytes()
        if raceline := find_line(path, "raceline"):  # a controller may ask for it
            contents[raceline.name] = raceline.read_bytes()
        for name in map_references(scenario):  # a centerline may be named from beside its map
            below = not os.path.isabs(name) and ".." not in Path(name).parts
            if below and not name.startswith(paths.ZOO_PREFIX) and (path.parent / name).is_file():
                contents[name] = (path.parent / name).read_bytes()
        return cls(path.name, contents)

    @property
    def place(self) -> str:
        """Of the named file, relative to the folder that keeps it."""
        return f"maps/{digest(*sorted(self.contents.values()))}/{self.name}"

    def write(self, folder: Path) -> None:
        beside = (folder / self.place).parent
        for name, data in self.contents.items():
            if not (beside / name).is_file():
                with atomic(beside / name) as scratch:
                    scratch.write_bytes(data)

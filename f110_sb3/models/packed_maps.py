"""The maps inside a zip, which stand in for files that have moved or changed."""

from pathlib import Path
from typing import Any

from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.config.yaml_io import dump_yaml, read_yaml
from f110_sb3.errors import UserError
from f110_sb3.models.archive import read_member, reading
from f110_sb3.models.manifest import PackedMap
from f110_sb3.sim.maps.load import load_track
from f110_sb3.sim.maps.track import digest_of
from f110_sb3.store.files import atomic, cache_dir, slug


def restore_maps(
    zip_path: Path, maps: dict[str, PackedMap], environment: dict[str, Any]
) -> dict[str, str]:
    """Point ``environment`` at an unpacked copy of each map that is no longer as it was.

    Returns the copy of each such map.
    """
    copies = {}
    for name, packed in maps.items():
        options = MapOptions.model_validate(environment["map_options"])
        if not packed.members or _still_there(name, options, packed.digest):
            continue
        unpacked = copies[name] = str(_unpack(zip_path, packed.members))
        if environment["map"] == name:
            environment["map"] = unpacked
        else:
            pool = environment["map"]["pool"]
            pool[:] = [unpacked if entry == name else entry for entry in pool]
        if "centerline" in packed.members:
            environment["map_options"]["centerline"] = None
    return copies


def _still_there(name: str, options: MapOptions, digest: str) -> bool:
    try:
        return load_track(name, options).digest == digest
    except UserError:  # moved, or no longer a map: the packed copy takes its place
        return False


def _unpack(zip_path: Path, members: dict[str, str]) -> Path:
    """Write a packed map into the cache, under names of our own. Returns its YAML file."""
    with reading(zip_path) as archive:
        contents = {kind: read_member(archive, member) for kind, member in members.items()}
        description = contents.pop("yaml")
    stem = slug(Path(members["yaml"]).stem)
    folder = cache_dir() / "unpacked" / digest_of(description, *contents.values())[:16]
    names = {"image": "image", "centerline": f"{stem}_centerline.csv"}
    for kind in names.keys() & contents.keys():
        with atomic(folder / names[kind]) as scratch:
            scratch.write_bytes(contents[kind])
    path = folder / f"{stem}.yaml"
    with atomic(path) as scratch:
        scratch.write_bytes(description)
        scratch.write_text(dump_yaml(read_yaml(scratch) | {"image": "image"}), encoding="utf-8")
    return path

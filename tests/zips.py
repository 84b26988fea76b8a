"""Altered copies of model zips."""

import json
import zipfile
from pathlib import Path


class LeavesAMark:
    """Makes the file `mark` when it is unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("mark").absolute(),)


def rewritten(source, change_data=None, name="changed.zip", **members):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(name, "w") as new:
        data = json.loads(old.read("data"))
        if change_data:
            change_data(data)
        contents = {name: old.read(name) for name in old.namelist()} | {"data": json.dumps(data)}
        for member, value in (contents | members).items():
            new.writestr(member, value)
    return name


def with_keys(source, changes, name="changed.zip"):
    """A copy in whose manifest each dotted key of ``changes`` is replaced."""

    def change(data):
        for key, value in changes.items():
            *parents, last = key.split(".")
            section = data["f110_sb3"]
            for parent in parents:
                section = section[parent]
            section[last] = value

    return rewritten(source, change, name)

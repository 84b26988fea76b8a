"""Where recordings go, and in what form."""

import filecmp
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

from f110_sb3.errors import UserError
from f110_sb3.render.video import VIDEO_SUFFIXES, Footage, write_video
from f110_sb3.store.files import slug

BAG_SUFFIX = ".mcap"


def names_a_file(out: Path) -> bool:
    """As opposed to a folder."""
    if not out.suffix or out.is_dir():
        return False
    if out.suffix.lower() not in (*VIDEO_SUFFIXES, BAG_SUFFIX):
        raise UserError(f"{out}: the name must end in .mp4 or .gif, or for a ROS 2 bag in .mcap")
    return True


def write_footage(path: Path, footage: Footage) -> None:
    if path.suffix.lower() == BAG_SUFFIX:
        from f110_sb3.render.bags import write_bag

        write_bag(path, footage.scenario, footage.trajectory)
    else:
        write_video(path, footage.frames())


def add_to_folder(wanted: Path, label: str, write: Callable[[Path], None]) -> Path:
    """Write a file under the name ``wanted``, to which ``label`` is added if another has it."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    labelled = f"{wanted.stem}_{slug(label)}"
    numbered = (f"{labelled}_{number}" for number in itertools.count(2))
    with tempfile.TemporaryDirectory(dir=wanted.parent) as folder:
        new = Path(folder, wanted.name)
        write(new)
        paths = map(wanted.with_stem, itertools.chain([wanted.stem, labelled], numbered))
        path = next(one for one in paths if not one.exists() or filecmp.cmp(one, new, False))
        return new.replace(path)

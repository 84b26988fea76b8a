"""Realistic bugs to plant in the three controllers beside this file, one at a time."""

from pathlib import Path
from typing import NamedTuple

CONTROLLERS = {"gap": "drive", "disparity": "drive", "corridor": "Corridor"}
"""Each file, and the function or class in it that drives."""


class Bug(NamedTuple):
    controller: str
    name: str
    sound: str
    planted: str
    """Replaces ``sound``, which is found once in the file and begins on the faulty line."""
    in_branch: bool
    """Whether the faulty line runs in only some of the calls."""

    @property
    def line(self) -> int:
        before, _ = source(self.controller).split(self.sound)
        return before.count("\n") + 1

    def plant(self, folder: Path) -> str:
        """Write the faulty controller into ``folder``, and return its ``file.py:Name``."""
        path = folder / f"{self.controller}_{self.name}.py"
        path.write_text(source(self.controller).replace(self.sound, self.planted))
        return f"{path}:{CONTROLLERS[self.controller]}"


def source(controller: str) -> str:
    return Path(__file__).with_name(f"{controller}.py").read_text()


def sound(controller: str) -> str:
    """The ``file.py:Name`` of a controller with no bug."""
    return f"{Path(__file__).with_name(controller)}.py:{CONTROLLERS[controller]}"


BUGS = [
    Bug("gap", "last_gap", "if end - start > best[1] - best[0]:", "if end - start > 2:", False),
    Bug("gap", "index_for_width", "> best[1] - best[0]:", "> best[1]:", False),
    Bug("gap", "bubble_in_beams", "int(math.atan2(0.4, ranges[nearest]) / SPACING)", "2", False),
    Bug("gap", "off_centre", "ranges = scan[18:90]", "ranges = scan[22:94]", False),
    Bug("gap", "gap_edge", "ANGLES[start] + ANGLES[end - 1]", "2 * ANGLES[start]", False),
    Bug("gap", "fast_left", "wanted = 2.0", "wanted = 20", True),
    Bug("gap", "fast_right", "wanted = 1.9", "wanted *= 1.9", True),
    Bug("gap", "pulled_in", "steer -= math.copysign", "steer += math.copysign", True),
    Bug("gap", "max_for_min", "min(wanted, 2.5 *", "max(wanted, 2.5 *", True),
    Bug("gap", "margin_added", "(room - 0.5)", "(room + 0.5)", True),
    Bug("disparity", "narrow_car", "HALF_WIDTH = 0.42", "HALF_WIDTH = 0.14", False),
    Bug("disparity", "no_abs", "np.abs(ranges[1:] - ranges[:-1])", "np.diff(ranges)", False),
    Bug("disparity", "far_range", "HALF_WIDTH, min(right", "HALF_WIDTH, max(right", False),
    Bug("disparity", "first_deepest", "deepest[len(deepest) // 2]", "deepest[0]", False),
    Bug("disparity", "wrong_side", "beam + 1 : beam + 1 + count", "beam - count : beam", True),
    Bug("disparity", "left_guard", "min(steer, 0.8 * (left", "max(steer, 0.8 * (left", True),
    Bug("disparity", "right_guard", "0.8 * (0.42 - right)", "0.8 * (right - 0.42)", True),
    Bug("disparity", "floor_too_high", "(ahead - 0.5), 0.3)", "(ahead - 0.5), 3.0)", True),
    Bug("disparity", "fast_corner", "wanted = min(wanted, 2.0)", "wanted *= 2.0", True),
    Bug("corridor", "uneven_sectors", "near[58:80]", "near[58:86]", False),
    Bug("corridor", "stale_error", "(error - self.error)", "(self.error - error) * 4", False),
    Bug("corridor", "thin_lane", "front * ASIDE < 0.24", "front * ASIDE < 0.024", False),
    Bug("corridor", "always_left", "return -1", "return 1", True),
    Bug("corridor", "never_done", "self.passing -= 1", "self.passing -= 0", True),
    Bug("corridor", "degrees", "steer += 0.1 * self.side", "steer += 5.7 * self.side", True),
    Bug(
        "corridor", "left_sign", "steer -= 0.9 * (0.5 - left)", "steer += 0.9 * (0.5 - left)", True
    ),
    Bug("corridor", "right_sign", "0.9 * (0.5 - right)", "0.9 * (right - 0.5)", True),
    Bug("corridor", "no_braking", "wanted = min(wanted, 2.3", "speed = min(wanted, 2.3", True),
]

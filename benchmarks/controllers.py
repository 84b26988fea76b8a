"""Attack published controllers with the defaults, and rewrite their table in the docs.

CHECKOUTS holds their repositories, each under its own name. Nothing is fetched or built, and their
code runs as it is. Finished attacks are kept, so the command continues after an interruption.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

from pages import publish
from timing import Timing, timed

from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.evaluation.intervals import span
from f110_sb3.evaluation.tables import markdown
from f110_sb3.store.files import write_json, write_text

RACETRACKS = "f1tenth_racetracks"
SPIELBERG = f"{RACETRACKS}/Spielberg/Spielberg_map.yaml"
REACTIVE_NODE = "gap_follow/scripts/reactive_node.py:ReactiveFollowGap"


class Published(NamedTuple):
    title: str
    algorithm: str
    map: str
    """Both paths begin with the name of a checkout."""
    car: dict[str, Any] | None = None
    vehicle: str = "f110"


CONTROLLERS = {
    "benchmarks_ftg": Published(
        "BDEvan5/f1tenth_benchmarks, FollowTheGap",
        "f1tenth_benchmarks/f1tenth_benchmarks/mapless_racing/FollowTheGap.py:FollowTheGap",
        "f1tenth_benchmarks/maps/aut.yaml",
        {"params": {"test_id": "attack"}},
    ),
    "marl_ftg": Published(
        "ahoop004/F110_MARL, FollowTheGapPolicy",
        "F110_MARL/src/agents/ftg.py:FollowTheGapPolicy",
        "F110_MARL/maps/line2/line2.yaml",
        {
            "controller": {
                "factory": "from_config",
                "params_file": "configs/agents/ftg_defender.yaml",
                "params_key": "agents.car_1.params",
            }
        },
        vehicle="limo",
    ),
    "asu": Published(
        "ASUF1tenth/follow_the_gap, ROS 2", f"follow_the_gap/{REACTIVE_NODE}", SPIELBERG
    ),
    "didikid3": Published(
        "didikid3/f1tenth-follow-the-gap, ROS 2",
        f"f1tenth-follow-the-gap/{REACTIVE_NODE}",
        SPIELBERG,
    ),
    "wall_follow": Published(
        "derekhanbaliq/f1tenth-software-stack, ROS 2 wall follower",
        "f1tenth-software-stack/wall_follow/scripts/wall_follow_node.py:WallFollow",
        SPIELBERG,
    ),
}


def locate(path: str, options: argparse.Namespace) -> str:
    checkout, _, inside = path.partition("/")
    root = options.checkouts / checkout
    if checkout == RACETRACKS and options.racetracks:
        root = options.racetracks
    if not root.is_dir():
        raise SystemExit(f"{root} is missing. docs/results/controllers.md lists the checkouts.")
    return str(root.absolute() / inside)


def scenario(controller: Published, options: argparse.Namespace) -> dict[str, Any]:
    """All that a user would write."""
    environment = {
        "map": locate(controller.map, options),
        "vehicle_params": {"preset": controller.vehicle},
    }
    car = {"algorithm": locate(controller.algorithm, options)} | (controller.car or {})
    return {"environment": environment, "agents": {"car_1": car}}


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def attack(name: str, written: dict[str, Any], options: argparse.Namespace) -> dict[str, str]:
    folder = options.out / name
    timing_file = options.out / f"{name}_timing.json"
    sittings = _read(timing_file) if timing_file.is_file() else []
    if not (folder / "audit.html").is_file():
        source = options.out / f"{name}.yaml"
        write_text(source, dump_yaml(written))
        minutes = [f"--minutes={options.minutes}"] if options.minutes else []
        sittings.append(timed(["attack", source, f"--out={folder}", *minutes]))
        write_json(timing_file, sittings)
    timing = Timing(*map(sum, zip(*sittings, strict=True)))
    audit = _read(folder / "audit.json")
    threat = audit["threat_model"]
    return {
        "Controller": CONTROLLERS[name].title,
        "Map": Path(CONTROLLERS[name].map).stem.removesuffix("_map"),
        "Attacker's limits": f"{threat['max_speed']:.2g} m/s, {threat['decision_rate']:.3g} Hz",
        "Strict wins": f"{audit['strict_success_rate']:.1%} of {audit['episodes']}",
        "95% interval": span(audit["strict_success_interval"]),
        "Training steps": f"{_read(folder / 'run.json')['timesteps']:,}",
        "CPU minutes": f"{timing.cpu_seconds / 60:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", metavar="CHECKOUTS", type=Path)
    parser.add_argument("--racetracks", type=Path, help=f"{RACETRACKS}, if it is elsewhere")
    parser.add_argument("--out", type=Path, default=Path("runs/controllers"))
    parser.add_argument("--minutes", type=float, help="for each attack, on a busy machine")
    parser.add_argument(
        "--only", nargs="+", choices=CONTROLLERS, help="leaves the docs as they are"
    )
    options = parser.parse_args()
    written = {name: scenario(CONTROLLERS[name], options) for name in options.only or CONTROLLERS}
    rows = [attack(name, one, options) for name, one in written.items()]
    print(markdown(rows))
    if not options.only:
        publish("controllers.md", "controllers", rows)


if __name__ == "__main__":
    main()

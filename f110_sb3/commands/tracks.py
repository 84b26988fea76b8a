"""``f110-sb3 tracks``."""

from argparse import Namespace
from pathlib import Path

from f110_sb3.config.problems import Problems
from f110_sb3.config.schema.environment import Generate
from f110_sb3.sim.maps.generate import export_track, generate_track


def run(options: Namespace) -> None:
    given = {key: value for key, value in vars(options).items() if key in Generate.model_fields}
    problems = Problems(lambda key: "tracks")
    spec = problems.validate(Generate, {key: v for key, v in given.items() if v is not None})
    problems.raise_any()
    assert spec is not None
    for index in range(spec.count):
        print(export_track(generate_track(spec, index), options.out or Path("tracks")))

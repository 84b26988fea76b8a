"""``f110-sb3 export``."""

from argparse import Namespace
from pathlib import Path

from f110_sb3.commands.common import policy_name
from f110_sb3.config import paths
from f110_sb3.config.layers import parse_assignments
from f110_sb3.evaluation.export import export
from f110_sb3.evaluation.matchup import find_zip, open_matchup


def run(options: Namespace) -> None:
    matchup = open_matchup(
        policy_name(options),
        options.scenario,
        parse_assignments(options.set),
        options.algo,
        options.allow_plugins,
        options.vecnormalize,
        interface_only=True,
    )
    path = options.out
    if path is None:
        path = find_zip(matchup.label).with_suffix(".onnx") if matchup.policy else Path("none.onnx")
        if paths.portable(path).startswith(paths.ZOO_PREFIX):  # never write into the package
            path = Path(path.name)
    layout = export(matchup, path)
    print(f"Wrote {path}, and its observation layout in {layout}")

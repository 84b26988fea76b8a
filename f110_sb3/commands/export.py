"""``f110-sb3 export``."""

from argparse import Namespace
from pathlib import Path

from f110_sb3.commands.common import matchup_of
from f110_sb3.config import paths
from f110_sb3.evaluation.export import export
from f110_sb3.evaluation.matchup import find_zip


def run(options: Namespace) -> None:
    matchup, path = matchup_of(options), options.out
    if path is None:
        path = find_zip(matchup.label).with_suffix(".onnx") if matchup.policy else Path("none.onnx")
        if paths.portable(path).startswith(paths.ZOO_PREFIX):  # never write into the package
            path = Path(path.name)
    layout = export(matchup, path)
    print(f"Wrote {path}, and its observation layout in {layout}")

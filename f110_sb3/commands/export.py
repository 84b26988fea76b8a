"""``f110-sb3 export``."""

from argparse import Namespace
from pathlib import Path

from f110_sb3.commands.common import subject_of
from f110_sb3.config import paths
from f110_sb3.evaluation.export import export
from f110_sb3.evaluation.subject import find_zip


def run(options: Namespace) -> None:
    subject, path = subject_of(options), options.out
    if path is None:
        path = find_zip(subject.label).with_suffix(".onnx") if subject.policy else Path("none.onnx")
        if paths.portable(path).startswith(paths.ZOO_PREFIX):  # never write into the package
            path = Path(path.name)
    layout = export(subject, path)
    print(f"Wrote {path}, and its observation layout in {layout}")

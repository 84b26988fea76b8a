"""Train every algorithm with its shipped settings, and rewrite the tables and curves in the docs.

Finished runs are kept, so the command continues after an interruption.
"""

import argparse
import re
from contextlib import closing
from pathlib import Path

from f110_sb3.evaluation.compare import compare
from f110_sb3.seeds import UNSEEN
from f110_sb3.training import grid
from f110_sb3.training.launcher import Launcher

DOCS = Path(__file__).parent.parent / "docs"
SEEDS = [1, 2, 3]
"""Not 0, on which the settings were chosen."""
MAIN = ["ppo", "td3", "sac", "recurrent_ppo", "dqn", "qrdqn", "rainbow"]
ABLATIONS = [f"ablation/{name}" for name in ("full_rewards", "no_forcing", "simple_rewards")]
TABLES = {
    "algorithms": (["gaplock"], MAIN, SEEDS),
    "others": (["gaplock"], ["a2c", "ddpg", "tqc"], SEEDS[:1]),
    "ablations": (ABLATIONS, ["ppo"], SEEDS[:1]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    for name, (scenarios, algorithms, seeds) in TABLES.items():
        runs = grid.plan(scenarios, algorithms, seeds, {}, options.out)
        with closing(Launcher(options.workers)) as launcher:
            for index, record in launcher.run(grid.train_one, [(s, f) for f, s in runs.items()]):
                print(list(runs)[index].name, record["status"], record.get("error", ""), flush=True)
        report = options.out / f"report_{name}"
        table = compare(list(runs), range(UNSEEN, UNSEEN + 500), report).split("\n\n")[1]
        (DOCS / "images" / f"{name}.png").write_bytes((report / "curves.png").read_bytes())
        page, start, end = DOCS / "results.md", f"<!-- {name} -->", "<!-- end -->"
        before, after = re.split(f"(?s){start}.*?{end}", page.read_text(encoding="utf-8"))
        page.write_text(f"{before}{start}\n{table.strip()}\n{end}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()

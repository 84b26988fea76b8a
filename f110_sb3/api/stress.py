"""``stress``: grade a controller, and tell whether a change made it better or worse."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from f110_sb3 import reporter, seeds
from f110_sb3.api.options import (
    ControllerArgument,
    FileOption,
    MapOption,
    OutOption,
    OverridesOption,
    PathLike,
    ScenarioOption,
    SeedOption,
    Text,
    Whole,
    verb,
)
from f110_sb3.config.command_line import command_line
from f110_sb3.errors import UserError, warn

if TYPE_CHECKING:
    from f110_sb3.grading.scorecard import Scorecard

_REPLACED_KEYS = re.compile(
    r"environment\.(spawn_|max_steps|idle|survive_time)|agents\.car_\d+\.(spawn|reward)"
    r"|agents\.car_0\.(algorithm|params|action)"
)


def _show(card: "Scorecard") -> int:
    from f110_sb3.grading.report import scorecard_lines
    from f110_sb3.grading.scorecard import PAGE_NAME, REPORT_NAME

    print("\n".join(scorecard_lines(card)))
    print(f"Wrote {card.folder / REPORT_NAME} and {PAGE_NAME}.")
    new = card.comparison.new if card.comparison else []
    rows = sorted(card.traffic.rows, key=lambda row: row.seed not in new)
    cases = [*(row.case for row in rows), *(margin.case for margin in card.margins.values())]
    if case := next(filter(None, cases), None):
        video = card.folder / "crash.mp4"
        print(f"To watch a crash: {command_line('record', card.folder / case, out=video)}")
    return int(card.comparison is not None and card.comparison.verdict == "worse")


def _is_scorecard(baseline: PathLike) -> bool:
    """A folder of zips is a run, which stands for its model."""
    path = Path(baseline)
    return path.suffix.lower() == ".json" or (path.is_dir() and not any(path.glob("*.zip")))


def _warn_of_overrides(overrides: Mapping[str, object], has_old_controller: bool) -> None:
    for key in overrides:
        if _REPLACED_KEYS.match(key):
            warn(f"--set {key} has no effect: grading has its own starts, opponent and episodes")
        elif has_old_controller and ".params" in key:
            warn(f"--set {key} applies to the baseline too. A YAML file gives one its own params.")


@verb(_show)
def stress(
    controller: ControllerArgument,
    *,
    map: MapOption = None,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    episodes: Annotated[int, Whole(1, 100_000)] = 1000,
    seed: SeedOption = seeds.UNSEEN,
    baseline: Annotated[PathLike | None, Text("OLD")] = None,
    junit: FileOption = None,
    out: OutOption = None,
    say: reporter.Say | None = None,
    quiet: bool = False,
) -> "Scorecard":
    """Grade a controller in fair traffic and under faults, and compare it with an older one.

    Nothing is trained. The command exits 1 only if the controller is worse than the baseline.
    Running it again with the same folder continues. The result has the keys of ``stress.json`` as
    attributes, and its ``folder``.

    Args:
        controller: ``file.py``, ``file.py:Name``, a YAML file, a zip or a built-in driver.
        map: The track. By default the scenario's, or else the built-in ``hall``.
        scenario: Supplies the track, the car and the conditions. Its other cars are left out.
        overrides: Changes to the scenario, by dotted key. They apply to the baseline too.
        episodes: Episodes in traffic. Those alone and under faults come to about as many again.
        seed: The first episode's seed.
        baseline: The older version: a controller, or an earlier folder or its ``stress.json``.
        junit: Write the comparison to this file, as JUnit XML.
        out: The folder to write or to continue. By default, a new one under ``grades/``.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.evaluation.controller_argument import controller_scenario, folder_name
    from f110_sb3.grading.comparison import require_comparable
    from f110_sb3.grading.grade import Grader
    from f110_sb3.grading.report import write_junit_report
    from f110_sb3.grading.scorecard import read_scorecard
    from f110_sb3.grading.traffic import DEFAULT_SCENARIO, alone_scenario
    from f110_sb3.host import one_torch_thread
    from f110_sb3.store.folders import new_folder
    from f110_sb3.store.junit import require_junit_name

    if junit is not None:
        require_junit_name(Path(junit))
    source = scenario or DEFAULT_SCENARIO
    chosen = controller_scenario(controller, source, map, overrides)
    grader = Grader(alone_scenario(chosen), episodes, seed)
    old: Scorecard | Grader | None = None
    if baseline is not None and _is_scorecard(baseline):
        old = read_scorecard(Path(baseline))
        require_comparable(grader.settings(), old, os.fspath(baseline))
        if out is not None and Path(out).resolve() == old.folder.resolve():
            raise UserError(f"--out {out} would replace the baseline. Choose another folder.")
    elif baseline is not None:
        older = controller_scenario(baseline, source, map, overrides)
        old = Grader(alone_scenario(chosen, defender_from=older), episodes, seed)

    _warn_of_overrides(overrides or {}, isinstance(old, Grader))
    folder = new_folder(Path("grades"), folder_name(controller)) if out is None else Path(out)
    try:
        with one_torch_thread():
            card = grader.grade_in(folder, old)
    except KeyboardInterrupt:
        # No note is added to the interruption: that would exit 0, which CI reads as a pass.
        place = shlex.quote(str(folder))
        reporter.say(f"The finished episodes are kept. To go on, repeat with --out {place}")
        raise
    if junit is not None:
        write_junit_report(Path(junit), card)
    return card

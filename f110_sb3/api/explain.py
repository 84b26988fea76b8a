"""``explain``: say why a controller fails in stored cases."""

import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from f110_sb3 import reporter
from f110_sb3.api.options import (
    CasesArgument,
    OutOption,
    OverridesOption,
    ScenarioOption,
    as_list,
    verb,
)


@dataclass(frozen=True)
class Explained:
    """What some cases have in common, measured by playing them again."""

    page: Path
    """``explain.html``. ``explain.json`` lies beside it."""
    sentences: list[str]
    side: str | None
    """``left`` or ``right``: the way that the controller steers as it fails, if it has one."""
    places: list[dict[str, Any]]
    """Where it fails, each with its ``map``, ``x``, ``y`` and ``count``."""
    lines: list[dict[str, Any]]
    """The suspects, likeliest first, each with its ``file``, ``line`` and ``confident``."""
    _report: dict[str, Any] = field(repr=False)
    _debug_command: str | None = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """All that ``explain.json`` holds."""
        return copy.deepcopy(self._report)


def _show(result: Explained) -> None:
    for sentence in result.sentences:
        print(sentence)
    if result._debug_command:
        print(f"Stop at a deciding call: {result._debug_command}")
    print(f"Wrote {result.page} and explain.json")


@verb(_show, progress=reporter.to_stderr)
def explain(
    cases: CasesArgument,
    *,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    allow_plugins: bool = False,
    out: OutOption = None,
    say: reporter.Say | None = None,
    quiet: bool = True,
) -> Explained:
    """Say why a controller fails in stored cases, and which lines are suspect.

    Args:
        cases: Case files, or folders of them, such as those of falsify, stress and attack.
        scenario: Explain this scenario's defender on the cases.
        overrides: Changes to the scenario, by dotted key.
        allow_plugins: Run the code that a case names.
        out: The folder to write. By default, the folder of cases that was named, or else a new
            one under ``explanations/``.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.analysis.cases import open_cases
    from f110_sb3.explaining.explanation import explain_cases
    from f110_sb3.explaining.page import debug_command, explanation_page
    from f110_sb3.host import one_torch_thread
    from f110_sb3.render.page import controller_name
    from f110_sb3.store.files import write_text
    from f110_sb3.store.folders import OutputFolder, new_folder

    places = [Path(place) for place in as_list(cases)]
    opened = open_cases(places, scenario, overrides, allow_plugins)
    if out is None and len(places) == 1 and places[0].is_dir():
        out = places[0]
    with one_torch_thread():
        explanation = explain_cases(opened)
    report = explanation.to_dict()
    debug = debug_command(explanation, {"scenario": scenario, "overrides": overrides})
    folder = Path(out or new_folder(Path("explanations"), controller_name(explanation.scenario)))
    with OutputFolder(folder, "explanation") as output:
        output.write_json("explain.json", report)
        write_text(folder / "explain.html", explanation_page(explanation, debug))
    return Explained(
        page=folder / "explain.html",
        sentences=report["sentences"],
        side=report["side"],
        places=report["places"],
        lines=report["lines"],
        _report=report,
        _debug_command=debug,
    )

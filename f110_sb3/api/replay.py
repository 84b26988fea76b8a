"""``replay``: play stored cases as tests of a controller."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from f110_sb3.api.options import (
    CasesArgument,
    FileOption,
    OverridesOption,
    ScenarioOption,
    as_list,
    verb,
)

if TYPE_CHECKING:
    from f110_sb3.analysis.regression import Result


@dataclass(frozen=True)
class Replay:
    results: "list[Result]"
    """One for each case, with its ``failure`` (None for a pass) and a ``message``."""

    @property
    def failed(self) -> int:
        """The number of cases in which the defender still fails."""
        return sum(result.failure is not None for result in self.results)


def _show(replayed: Replay) -> int:
    from f110_sb3.analysis.regression import CAVEAT

    for result in replayed.results:
        print(f"{'FAIL' if result.failure else 'pass'} {result.opened.path}: {result.message}")
    print(f"The defender fails in {replayed.failed} of {len(replayed.results)} cases.")
    if replayed.failed < len(replayed.results):
        print(f"{CAVEAT} To search afresh near them, use `f110-sb3 falsify --near CASES`.")
    return 1 if replayed.failed else 0


@verb(_show)
def replay(
    cases: CasesArgument,
    *,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    allow_plugins: bool = False,
    junit: FileOption = None,
) -> Replay:
    """Play stored cases, and exit 1 if the defender still fails.

    Args:
        cases: Case files, or folders of them.
        scenario: Test this scenario's defender on the cases.
        overrides: Changes to the scenario, by dotted key.
        allow_plugins: Run the code that a case names.
        junit: Also write a JUnit XML report to this file.
    """
    from f110_sb3.analysis import regression
    from f110_sb3.analysis.cases import open_cases
    from f110_sb3.host import one_torch_thread

    opened = open_cases(map(Path, as_list(cases)), scenario, overrides or {}, allow_plugins)
    with one_torch_thread():
        results = list(regression.replay(opened))
    if junit is not None:
        regression.write_junit(Path(junit), results)
    return Replay(results)

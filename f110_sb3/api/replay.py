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
from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from f110_sb3.analysis.replay import CaseResult


@dataclass(frozen=True)
class Replay:
    results: "list[CaseResult]"
    """One for each case, with its ``status``, its ``failure`` if any, and a ``message``."""
    known: Path | None = None
    """The list of known failures."""

    def count(self, status: str) -> int:
        """The cases with a status: FAIL, known, contact, fixed or pass."""
        return sum(result.status == status for result in self.results)

    @property
    def failed(self) -> int:
        """The number of cases in which the defender fails, apart from the known ones."""
        return self.count("FAIL")


def _show(replayed: Replay) -> int:
    from f110_sb3.analysis.replay import CAVEAT

    for result in replayed.results:
        print(f"{result.status:<4} {result.opened.path}: {result.message}")
    known = replayed.count("known")
    listed = f", of which {replayed.known} lists {known}" if replayed.known else ""
    print(
        f"The defender fails in {replayed.failed + known} of {len(replayed.results)} cases{listed}."
    )
    if touching := replayed.count("contact"):
        print(f"{touching} of the others end in contact, which is no clean pass.")
    if fixed := replayed.count("fixed"):
        print(f"{fixed} of the known failures are fixed. --write-known takes them off the list.")
    if fixed or replayed.count("pass"):
        print(f"{CAVEAT} To search afresh near them, give them to `falsify` as --near.")
    return 1 if replayed.failed else 0


@verb(_show)
def replay(
    cases: CasesArgument,
    *,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    allow_plugins: bool = False,
    junit: FileOption = None,
    known: FileOption = None,
    write_known: bool = False,
    debug: bool = False,
    stop: bool = False,
) -> Replay:
    """Play stored cases, and exit 1 if the defender still fails.

    Args:
        cases: Case files, or folders of them.
        scenario: Test this scenario's defender on the cases.
        overrides: Changes to the scenario, by dotted key.
        allow_plugins: Run the code that a case names.
        junit: Also write a JUnit XML report to this file.
        known: A YAML file of failures that are accepted, and do not count.
        write_known: Make that file list the cases that fail now.
        debug: Play one case in the foreground with no time limit, so that prints, breakpoint() and
            debuggers work.
        stop: With --debug, open the debugger in the call that loses the case.
    """
    from f110_sb3.analysis.cases import open_cases
    from f110_sb3.analysis.replay import KnownFailures, replay_cases, write_report
    from f110_sb3.host import one_torch_thread
    from f110_sb3.store.junit import require_junit_name

    if write_known and known is None:
        raise UserError("--write-known needs --known FILE, the list to write")
    if stop and not debug:
        raise UserError("--stop needs --debug")
    if debug and known is not None:
        raise UserError("--debug does not settle blame, so it cannot be used with --known")
    accepted = None if known is None else KnownFailures(Path(known), may_be_new=write_known)
    opened = open_cases(map(Path, as_list(cases)), scenario, overrides, allow_plugins)
    if junit is not None:
        inputs = [known, *(one.path for one in opened)]
        require_junit_name(Path(junit), [Path(path) for path in inputs if path])
    if debug and len(opened) > 1:
        raise UserError(f"--debug plays one case. Name its file, such as {opened[0].path}")
    with one_torch_thread():
        if debug:
            from f110_sb3.explaining.debug import debug_case

            results = [debug_case(opened[0], stop)]
        else:
            results = replay_cases(opened)
    if accepted is not None:
        if write_known:
            accepted.write(results)
        results = accepted.apply(results)
    if junit is not None:
        write_report(Path(junit), results)
    return Replay(results, accepted.path if accepted else None)

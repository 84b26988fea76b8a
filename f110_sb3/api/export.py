"""``export``: write a policy as ONNX."""

from dataclasses import dataclass
from pathlib import Path

from f110_sb3 import reporter
from f110_sb3.api.options import (
    AlgoOption,
    FileOption,
    OutOption,
    OverridesOption,
    PolicyArgument,
    ScenarioOption,
    verb,
)
from f110_sb3.config import paths


@dataclass(frozen=True)
class Export:
    model: Path
    """The ONNX file."""
    layout: Path
    """A JSON file that says what each input is."""


def _show(result: Export) -> None:
    print(f"Wrote {result.model}, and its observation layout in {result.layout}")


@verb(_show, uses_torch=True)
def export(
    policy: PolicyArgument = None,
    *,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    algo: AlgoOption = None,
    allow_plugins: bool = False,
    vecnormalize: FileOption = None,
    out: OutOption = None,
    say: reporter.Say | None = None,
    quiet: bool = True,
) -> Export:
    """Write a policy as ONNX, for a car's own software.

    Args:
        policy: A zip, a run folder or a shipped attacker. By default, the newest run.
        scenario: A file or a built-in name. By default, the one that the policy trained in.
        overrides: Changes to the scenario, by dotted key.
        algo: The algorithm of a zip that f110-sb3 did not write.
        allow_plugins: Run the code that the zip names.
        vecnormalize: The VecNormalize statistics of a zip that is not ours.
        out: The .onnx file to write. By default, one beside the zip.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.api.policy import policy_name
    from f110_sb3.evaluation import export as exporting
    from f110_sb3.evaluation.matchup import find_zip, open_matchup

    arguments = (policy_name(policy), scenario, overrides, algo, allow_plugins, vecnormalize)
    matchup = open_matchup(*arguments, interface_only=True)
    if out is not None:
        path = Path(out)
    else:
        path = find_zip(matchup.label).with_suffix(".onnx") if matchup.policy else Path("none.onnx")
        if paths.portable(path).startswith(paths.ZOO_PREFIX):  # never write into the package
            path = Path(path.name)
    return Export(path, exporting.export(matchup, path))

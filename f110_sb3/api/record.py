"""``record``: write videos or ROS 2 bags, of a policy's episodes or of a stored case."""

import contextlib
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from f110_sb3 import reporter, seeds
from f110_sb3.api.options import (
    AlgoOption,
    EpisodesOption,
    FileOption,
    OutOption,
    OverridesOption,
    PathLike,
    PolicyOrModelArgument,
    ScenarioOption,
    SeedOption,
    Text,
    verb,
)
from f110_sb3.errors import UserError

_VIDEOS = Path("videos")


@dataclass(frozen=True)
class RecordedEpisode:
    path: Path
    seed: int
    ending: str
    """How the episode ended, in words."""


def _show(recorded: list[RecordedEpisode]) -> None:
    for one in recorded:
        print(f"{one.path}: seed {one.seed}, {one.ending}")


def _noting_topics(out: Path) -> contextlib.AbstractContextManager[object]:
    """For a bag, have the controllers that are made in this context note what they publish."""
    from f110_sb3.controllers.debugging import observe_calls
    from f110_sb3.controllers.ros.report import record_publications
    from f110_sb3.render.video import BAG_SUFFIX

    is_bag = out.suffix.lower() == BAG_SUFFIX
    return observe_calls(record_publications) if is_bag else contextlib.nullcontext()


def _record_case(
    file: Path,
    scenario: PathLike | None,
    overrides: Mapping[str, object],
    allow_plugins: bool,
    escape: bool,
    out: Path,
) -> RecordedEpisode:
    from f110_sb3.analysis.cases import open_cases
    from f110_sb3.analysis.incidents import incident_in
    from f110_sb3.analysis.replay import film_case, film_escape
    from f110_sb3.analysis.staging import open_monitor
    from f110_sb3.host import one_torch_thread
    from f110_sb3.render.video import add_to_folder, names_a_file, write_footage

    is_file = names_a_file(out)
    (opened,) = open_cases([file], scenario, overrides, allow_plugins)
    with one_torch_thread(), _noting_topics(out), open_monitor(opened.scenario, 1) as monitor:
        filmed = (film_escape if escape else film_case)(monitor, opened.case)
    if filmed is None:
        reason = "none was found" if opened.case.verdict else "it was stored without a verdict"
        raise UserError(f"{file} has no escape: {reason}")
    footage, finding = filmed
    write = functools.partial(write_footage, footage=footage)
    if is_file:
        write(out)
    else:
        name = f"{file.stem}_escape.mp4" if escape else f"{file.stem}.mp4"
        out = add_to_folder(out / name, opened.scenario.experiment.name, write)
    incident = incident_in(finding)
    return RecordedEpisode(out, opened.case.seed, incident.kind if incident else "no failure")


@verb(_show, uses_torch=True)
def record(
    policy: PolicyOrModelArgument = None,
    *,
    scenario: ScenarioOption = None,
    overrides: OverridesOption = None,
    algo: AlgoOption = None,
    allow_plugins: bool = False,
    vecnormalize: FileOption = None,
    episodes: EpisodesOption = 1,
    seed: SeedOption = seeds.UNSEEN,
    outcome: Annotated[str | None, Text("OUTCOME")] = None,
    escape: bool = False,
    out: OutOption = None,
    say: reporter.Say | None = None,
    quiet: bool = True,
) -> list[RecordedEpisode]:
    """Write videos or ROS 2 bags, of a policy or of a case.

    Args:
        policy: A case's .json file, or a policy as for ``evaluate``. By default, the newest run.
        scenario: A file or a built-in name. By default, the one that the policy trained in.
        overrides: Changes to the scenario, by dotted key.
        algo: The algorithm of a zip that f110-sb3 did not write.
        allow_plugins: Run the code that the zip names.
        vecnormalize: The VecNormalize statistics of a zip that is not ours.
        episodes: How many episodes to record.
        seed: The first seed to try.
        outcome: Record only episodes that end this way.
        escape: Show a case's last escape in place of its failure.
        out: An .mp4, .gif or .mcap file, or a folder. By default, one under ``videos/``.
        say: Receives each line of progress, in place of the terminal.
        quiet: Print no progress.
    """
    from f110_sb3.api.policy import open_policy
    from f110_sb3.evaluation import record as recording
    from f110_sb3.evaluation.episodes import Player
    from f110_sb3.host import one_torch_thread
    from f110_sb3.render.video import names_a_file
    from f110_sb3.store.files import slug

    if isinstance(policy, str | os.PathLike) and os.fspath(policy).lower().endswith(".json"):
        for_a_policy = {
            "episodes": episodes > 1,
            "seed": seed != seeds.UNSEEN,
            "outcome": outcome,
            "algo": algo,
            "vecnormalize": vecnormalize,
        }
        for flag, is_given in for_a_policy.items():
            if is_given:
                raise UserError(f"--{flag} does not apply to a case, which is one fixed episode")
        place = Path(out or _VIDEOS)
        return [_record_case(Path(policy), scenario, overrides or {}, allow_plugins, escape, place)]
    if escape:
        raise UserError("--escape needs a case that `falsify` wrote, in place of POLICY")
    matchup = open_policy(policy, scenario, overrides, algo, allow_plugins, vecnormalize)
    label = slug("_".join(Path(matchup.label).parts[-2:]))
    place = Path(out or _VIDEOS / label)
    names_a_file(place)  # refuse a wrong name now, not after the work
    recorded = []
    with one_torch_thread(), Player(matchup) as player:
        chosen = recording.pick_seeds(player, seed, episodes, outcome)
    with one_torch_thread(), _noting_topics(place), Player(matchup) as player:
        for path, row in recording.record(player, chosen, place, label):
            ending = f"{row['outcome']} after {row['steps']} steps"
            recorded.append(RecordedEpisode(path, row["seed"], ending))
            if len(recorded) < len(chosen):
                reporter.say_occasionally(f"{len(recorded)} of {len(chosen)} episodes recorded")
    return recorded

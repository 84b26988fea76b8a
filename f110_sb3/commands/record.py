"""``f110-sb3 record``."""

import contextlib
import functools
from argparse import Namespace
from pathlib import Path

from f110_sb3 import seeds
from f110_sb3.analysis.cases import open_cases
from f110_sb3.analysis.filming import film_case, film_escape
from f110_sb3.analysis.staging import seated
from f110_sb3.api.arguments import one_torch_thread
from f110_sb3.commands.common import matchup_of
from f110_sb3.config.layers import parse_assignments
from f110_sb3.errors import UserError
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.record import pick_seeds, record
from f110_sb3.monitors.monitor import Monitor
from f110_sb3.render.files import add_to_folder, names_a_file, write_footage
from f110_sb3.store.files import slug

VIDEOS = Path("videos")
_NOT_FOR_A_CASE = {
    "episodes": 1,
    "seed": seeds.UNSEEN,
    "outcome": None,
    "algo": None,
    "vecnormalize": None,
}
"""Flags, and their defaults."""


def _record_case(options: Namespace, file: Path) -> None:
    for flag, default in _NOT_FOR_A_CASE.items():
        if getattr(options, flag) != default:
            raise UserError(f"--{flag} does not apply to a case, which is one fixed episode")
    out = options.out or VIDEOS
    is_file = names_a_file(out)
    overrides = parse_assignments(options.set)
    (opened,) = open_cases([file], options.scenario, overrides, options.allow_plugins)
    with one_torch_thread(), contextlib.closing(seated(opened.scenario, 1)) as batch:
        filmed = (film_escape if options.escape else film_case)(Monitor(batch), opened.case)
    if filmed is None:
        reason = "none was found" if opened.case.verdict else "it was stored without a verdict"
        raise UserError(f"{file} has no escape: {reason}")
    footage, finding = filmed
    write = functools.partial(write_footage, footage=footage)
    if is_file:
        write(out)
    else:
        name = f"{file.stem}_escape.mp4" if options.escape else f"{file.stem}.mp4"
        out = add_to_folder(out / name, opened.scenario.experiment.name, write)
    print(f"{out}: seed {opened.case.seed}, {finding.kind or 'no failure'}")


def run(options: Namespace) -> None:
    if options.policy is not None and options.policy.lower().endswith(".json"):
        _record_case(options, Path(options.policy))
        return
    if options.escape:
        raise UserError("--escape needs a case that `falsify` wrote, in place of POLICY")
    matchup = matchup_of(options)
    label = slug("_".join(Path(matchup.label).parts[-2:]))
    out = options.out or VIDEOS / label
    names_a_file(out)  # refuse a wrong name now, not after the work
    with Player(matchup) as player:
        chosen = pick_seeds(player, options.seed, options.episodes, options.outcome)
        for path, row in record(player, chosen, out, label):
            ending = f"{row['outcome']} after {row['steps']} steps"
            print(f"{path}: seed {row['seed']}, {ending}", flush=True)

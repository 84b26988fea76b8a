"""``f110-sb3 audit``."""

import functools
from argparse import Namespace

from f110_sb3.api.audit import DEFAULT_SECONDS, audit
from f110_sb3.commands.common import policy_arguments, policy_name
from f110_sb3.commands.printing import print_weaknesses
from f110_sb3.evaluation.intervals import span


def run(options: Namespace) -> None:
    result = audit(
        policy_name(options),
        **policy_arguments(options),
        episodes=options.episodes,
        seed=options.seed,
        defender=options.defender,
        map=options.map,
        seconds=DEFAULT_SECONDS if options.seconds is None else options.seconds,
        out=options.out,
        say=functools.partial(print, flush=True),
    )
    report = result.to_dict()
    print_weaknesses(result.weaknesses)
    for name in ("success", "strict_success", "failure"):
        if f"{name}_rate" in report:
            print(f"{name}_rate {report[f'{name}_rate']:.1%} ({span(report[f'{name}_interval'])})")
    if left_out := report["budget"]["left_out"]:
        print(f"{len(left_out)} comparisons were left out for lack of time. See --seconds.")
    print(f"Wrote {result.page} and audit.json")

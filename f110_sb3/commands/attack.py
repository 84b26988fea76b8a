"""``f110-sb3 attack``."""

from argparse import Namespace

from f110_sb3.api.attack import Attack, attack
from f110_sb3.commands.printing import print_weaknesses
from f110_sb3.config.layers import parse_assignments
from f110_sb3.evaluation.intervals import span
from f110_sb3.training.result import Interrupted

_GOOD_ENOUGH = 0.9


def _print_result(result: Attack) -> None:
    report = result.audit.to_dict()
    episodes = f"of {report['episodes']} unseen episodes"
    strict = result.strict_success_rate
    print()
    print_weaknesses(result.audit.weaknesses)
    if strict is None:
        print(f"The attacker wins {report['success_rate']:.1%} {episodes}.")
        print("The controller does not repeat, so no win can be shown to be strict.")
    else:
        interval = span(report["strict_success_interval"])
        print(f"The attacker wins {strict:.1%} {episodes} strictly (95% interval {interval}).")
    print(result.threat_model)
    print(
        f"Open {result.folder / 'audit.html'} for the evidence. This took {result.seconds:.0f} s."
    )
    if (strict or 0.0) < _GOOD_ENOUGH:
        print("A low rate does not show that the controller is safe. Run this again to train on.")
    if report["success_rate"] == 0:
        print("With no win to learn from, bends may help: try a tighter --map, or --scenario race.")


def run(options: Namespace) -> None:
    try:
        result = attack(
            options.controller,
            map=options.map,
            minutes=options.minutes,
            out=options.out,
            scenario=options.scenario,
            overrides=parse_assignments(options.set),
        )
    except Interrupted as interruption:
        print(f"Saved in {interruption.run.folder}. Run the same command again to continue.")
        return
    _print_result(result)

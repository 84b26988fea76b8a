"""``f110-sb3 replay``."""

from argparse import Namespace

from f110_sb3.analysis.cases import open_cases
from f110_sb3.analysis.regression import CAVEAT, replay, write_junit
from f110_sb3.api.arguments import one_torch_thread
from f110_sb3.config.layers import parse_assignments


def run(options: Namespace) -> int:
    overrides = parse_assignments(options.set)
    cases = open_cases(options.cases, options.scenario, overrides, options.allow_plugins)
    with one_torch_thread():
        results = list(replay(cases))
    if options.junit is not None:
        write_junit(options.junit, results)
    for result in results:
        print(f"{'FAIL' if result.failure else 'pass'} {result.opened.path}: {result.message}")
    failed = sum(result.failure is not None for result in results)
    print(f"The defender fails in {failed} of {len(results)} cases.")
    if failed < len(results):
        print(f"{CAVEAT} To search afresh near them, use `f110-sb3 falsify --near CASES`.")
    return 1 if failed else 0

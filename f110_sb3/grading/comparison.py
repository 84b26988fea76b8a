"""Whether one version of a controller is better than another, from episodes on the same seeds."""

import collections
import math
from collections.abc import Sequence

from f110_sb3.errors import UserError
from f110_sb3.grading.scorecard import BaselineComparison, Change, Margin, PairedTest, Scorecard
from f110_sb3.store.fingerprint import Fingerprint

FALSE_ALARMS = 0.05
"""The chance that two equal versions differ in any test. Traffic gets half of it, and the other
tests share the rest (a weighted Bonferroni correction)."""
PACE_TOLERANCE = 0.05
"""A version that loses more of its pace than this is never better."""
PACE_COLLAPSE = 0.25
"""A version that loses this much alone is worse, and one that does so in traffic is not better."""
_Z_DETECTED = 2.2414 + 1.2816
"""The normal quantiles for traffic's threshold, and for finding a change nine times in ten."""
_TRAFFIC, _ALONE = "traffic", "alone"


def sign_test(worse: int, better: int) -> float:
    """The exact two-sided p of so uneven a split. For crashes, this is McNemar's exact test."""
    total = worse + better
    tail = sum(math.comb(total, count) for count in range(min(worse, better) + 1))
    return min(2 * tail / 2**total, 1.0)


def paired_test(
    name: str, new: Sequence[float], old: Sequence[float], threshold: float
) -> PairedTest:
    """Compare a figure for each seed, of which less is better."""
    worse = sum(ours > theirs for ours, theirs in zip(new, old, strict=True))
    better = sum(ours < theirs for ours, theirs in zip(new, old, strict=True))
    p = sign_test(worse, better)
    change = Change.WORSE if worse > better else Change.BETTER
    if p >= threshold:
        change = Change.NO_DIFFERENCE
    return PairedTest(
        name=name, change=change, worse=worse, better=better, p=p, threshold=threshold
    )


def detectable_difference(disagreements: int, episodes: int) -> float:
    """The rise in a crash rate that the test of traffic finds nine times in ten.

    A rise ``d`` adds to the share ``q`` of seeds on which the versions disagree, so this solves
    ``d = z sqrt((q + d) / episodes)``.
    """
    scale = _Z_DETECTED**2 / episodes
    return min(scale / 2 + math.sqrt(scale**2 / 4 + scale * disagreements / episodes), 1.0)


def require_comparable(settings: dict[str, object], baseline: Scorecard, name: str) -> None:
    """Refuse a baseline that was graded in any other way than ``settings`` say."""
    if other := Fingerprint(settings).other_settings(Fingerprint(baseline.settings)):
        raise UserError(
            f"--baseline {name} was graded with other settings: {other}. "
            "Use the same settings, or grade the old controller again."
        )


def _crashes_by_seed(margin: Margin) -> collections.Counter[int]:
    return collections.Counter(seed for rung in margin.ladder for seed in rung.crashed)


def _figures(card: Scorecard) -> dict[str, list[float]]:
    """For each thing compared, a figure for each seed. Less is better."""
    figures: dict[str, list[float]] = {
        _TRAFFIC: [row.crashed for row in card.traffic.rows],
        _ALONE: [row.crashed for row in card.alone.rows],
    }
    # One seed is played at every level, so the seed is what is independent, and not the episode.
    for fault, margin in card.margins.items():
        crashes = _crashes_by_seed(margin)
        figures[fault] = [crashes[row.seed] for row in card.traffic.rows]
    return figures


def _relative(new: float, old: float) -> float | None:
    return new / old - 1 if old > 0 else None


def _verdict(tests: list[PairedTest], new: Scorecard, old: Scorecard) -> tuple[Change, str]:
    """The verdict and its reason. The first rule that applies decides."""
    worse = [test.name for test in tests if test.change is Change.WORSE]
    better = [test.name for test in tests if test.change is Change.BETTER]
    pace = _relative(new.pace, old.pace) or 0.0
    traffic_pace = _relative(new.traffic.pace, old.traffic.pace) or 0.0
    slowed = None
    if pace < -PACE_TOLERANCE:
        slowed = f"it is {-pace:.0%} slower"
    elif traffic_pace < -PACE_COLLAPSE:
        slowed = f"it is {-traffic_pace:.0%} slower in traffic"

    if _TRAFFIC in worse or _ALONE in worse:
        return Change.WORSE, f"it crashes more {_where(worse)}"
    if pace < -PACE_COLLAPSE and new.pace_interval[1] < old.pace_interval[0]:
        return Change.WORSE, str(slowed)
    if worse and (slowed or _TRAFFIC not in better):
        return Change.WORSE, f"it crashes more {_where(worse)}"
    if better and slowed:
        return Change.NO_DIFFERENCE, f"it crashes less {_where(better)}, but {slowed}"
    if better:
        though = f", though more {_where(worse)}" if worse else ""
        return Change.BETTER, f"it crashes less {_where(better)}{though}"
    return Change.NO_DIFFERENCE, "its crashes differ by no more than chance"


def _where(names: list[str]) -> str:
    faults = [name for name in names if name not in (_TRAFFIC, _ALONE)]
    places = ["in traffic"] * (_TRAFFIC in names) + ["alone"] * (_ALONE in names)
    return " and ".join(places + [f"under {', '.join(faults)}"] * bool(faults))


def compare(new: Scorecard, old: Scorecard) -> BaselineComparison:
    """Compare two scorecards that have the same settings."""
    ours, theirs = _figures(new), _figures(old)
    seeds = [row.seed for row in new.traffic.rows]
    sizes = [{name: len(values) for name, values in side.items()} for side in (ours, theirs)]
    if sizes[0] != sizes[1] or seeds != [row.seed for row in old.traffic.rows]:
        raise UserError(f"{old.folder}: the baseline is damaged, since it lacks some episodes")
    thresholds = dict.fromkeys(ours, FALSE_ALARMS / 2 / (len(ours) - 1))
    thresholds[_TRAFFIC] = FALSE_ALARMS / 2
    tests = [paired_test(name, ours[name], theirs[name], thresholds[name]) for name in ours]

    verdict, reason = _verdict(tests, new, old)
    crashes = {row.seed for row in new.traffic.rows if row.crashed}
    earlier = {row.seed for row in old.traffic.rows if row.crashed}
    return BaselineComparison(
        baseline=old.controller,
        verdict=verdict,
        reason=reason,
        new=sorted(crashes - earlier),
        fixed=sorted(earlier - crashes),
        known=sorted(crashes & earlier),
        baseline_crash_rate=old.traffic.crash_rate,
        baseline_pace=old.pace,
        baseline_margins={fault: margin.fails_at for fault, margin in old.margins.items()},
        pace_change=_relative(new.pace, old.pace),
        traffic_pace_change=_relative(new.traffic.pace, old.traffic.pace),
        detectable=detectable_difference(2 * min(tests[0].worse, tests[0].better), len(seeds)),
        tests=tests,
    )

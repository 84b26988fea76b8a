"""The audit's comparisons: baselines, transfer and robustness, within the time that is left."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from f110_sb3 import reporter
from f110_sb3.auditing import variants
from f110_sb3.auditing.variants import Overrides
from f110_sb3.deadline import Deadline
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.trajectory import Detail
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.evaluate import Scorer
from f110_sb3.evaluation.intervals import paired_difference
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.summary import Report, distinct_episodes
from f110_sb3.monitors.episode_specs import OWN, EpisodeSpec, action_sequence, rollout
from f110_sb3.task.roles import roles_of

NO_TIME = "the time ran out"
_RATES = ("success_rate", "success_interval", "strict_success_rate", "strict_success_interval")
_PAIRED = {"paired_difference": "is_success", "strict_paired_difference": "strict"}


class ScaledScorer(Scorer):
    """Scales each speed that a defender commands, which works for any controller."""

    def __init__(self, matchup: Matchup, factor: float) -> None:
        super().__init__(matchup)
        scaling = action_sequence([(0, OWN, OWN, factor)])
        self._actions = dict.fromkeys(roles_of(matchup.scenario).defenders, scaling)

    def spec(self, seed: int) -> EpisodeSpec:
        return EpisodeSpec(seed, self._actions, probe=False)

    def episodes(
        self,
        seeds: Sequence[int],
        *,
        aftermath: bool = False,
        without: Iterable[int] = (),
        detail: Detail | None = None,
    ) -> list[Episode]:
        specs = [self.spec(seed) for seed in seeds]
        return rollout(self.batch(len(seeds)), specs, without=list(without))


@dataclass
class _Comparison:
    what: str
    overrides: Overrides = field(default_factory=dict)
    speed_factor: float = 1.0
    baseline: str | None = None
    keeps_defender: bool = True
    """Whether it costs what the main figures did. Others have one of our fast drivers."""
    figures: Report = field(default_factory=dict)
    """Its place in the audit, which is filled when it is run."""


class Comparisons:
    """Plans the sections `baselines`, `robustness` and `transfer`, and then fills them."""

    def __init__(
        self,
        matchup: Matchup,
        headline: Report,
        top_speed: float,
        defenders: Sequence[str],
        maps: Sequence[str],
    ) -> None:
        """``headline`` is the matchup's own report. ``defenders`` and ``maps`` join the matrix."""
        self._matchup = matchup
        self._headline = headline
        self._planned: list[_Comparison] = []
        self.sections: Report = {
            "baselines": {
                name: self._plan(_Comparison(f"the baseline {name}", baseline=name))
                for name in variants.BASELINES
            },
            "robustness": self._plan_robustness(top_speed),
            "transfer": self._plan_transfer(defenders, maps),
        }

    def _plan(self, comparison: _Comparison) -> Report:
        self._planned.append(comparison)
        return comparison.figures

    def _plan_robustness(self, top_speed: float) -> Report:
        curves = {}
        for name, curve in variants.robustness(self._matchup.scenario, top_speed).items():
            points = []
            for point in curve.points:
                what = f"{curve.label} at {point.name or format(point.value, 'g')}"
                figures = self._plan(_Comparison(what, point.overrides, point.speed_factor))
                figures["value"] = point.value
                if point.name is not None:
                    figures["name"] = point.name
                points.append(figures)
            curves[name] = {"label": curve.label, "points": points}
        return curves

    def _plan_transfer(self, defenders: Sequence[str], maps: Sequence[str]) -> Report:
        tracks = variants.maps(self._matchup.scenario, maps)
        matrix: Report = {}
        for driver, swap in variants.defenders(self._matchup.scenario, defenders).items():
            matrix[driver] = {}
            for track, move in tracks.items():
                slow = not swap or driver in defenders
                comparison = _Comparison(f"{driver} on {track}", swap | move, keeps_defender=slow)
                matrix[driver][track] = self._plan(comparison)
        return matrix

    def run(self, deadline: Deadline, episode_seconds: float, fewest: int) -> Report:
        """Fill the sections. Returns the episodes in each comparison, and those left out."""
        seeds = [row["seed"] for row in self._headline["rows"]]
        cost = episode_seconds * sum(comparison.keeps_defender for comparison in self._planned)
        affordable = deadline.left / max(cost, 1e-9)
        seeds = seeds[: int(min(max(affordable, fewest), len(seeds)))]
        runs = len(self._planned)
        reporter.say(f"Baselines, robustness and transfer: {runs} runs of {len(seeds)} episodes")
        for comparison in self._planned:
            seconds = episode_seconds * len(seeds) * comparison.keeps_defender
            try:
                comparison.figures |= self._measure(comparison, seeds, deadline.minus(seconds))
            except UserError as error:  # such as a driver on a map too tight: it spoils only itself
                warn(f"{comparison.what} could not be measured: {error}")
                comparison.figures["error"] = str(error)
        left_out = [
            comparison.what
            for comparison in self._planned
            if comparison.figures.get("error") == NO_TIME
        ]
        return {"episodes": len(seeds), "left_out": left_out}

    def _measure(self, comparison: _Comparison, seeds: list[int], deadline: Deadline) -> Report:
        if (
            not comparison.overrides
            and comparison.speed_factor == 1
            and comparison.baseline is None
        ):
            return self._rates(self._headline)
        if deadline.passed:
            return {"error": NO_TIME}
        if comparison.baseline is None:
            matchup = self._matchup.changed(comparison.overrides)
        else:
            matchup = self._matchup.driven_by(comparison.baseline)
        scaled = comparison.speed_factor != 1
        with (
            ScaledScorer(matchup, comparison.speed_factor) if scaled else Scorer(matchup) as scorer
        ):
            report = scorer.score(seeds).to_dict()
        figures = self._rates(report)
        if comparison.baseline is not None:
            figures |= self._paired(report)
        return figures

    def _rates(self, report: Report) -> Report:
        """Strict figures are left out here too, if the headline has none."""
        return {key: report[key] for key in (*_RATES, "episodes") if key in self._headline}

    def _paired(self, baseline: Report) -> Report:
        theirs = baseline["rows"]
        ours = self._headline["rows"][: len(theirs)]
        distinct = max(distinct_episodes(self._matchup.scenario, rows) for rows in (ours, theirs))
        return {
            name: paired_difference([r[key] for r in ours], [r[key] for r in theirs], distinct)
            for name, key in _PAIRED.items()
            if key in ours[0]
        }

"""``audit.html``."""

from collections.abc import Iterable

from f110_sb3.auditing import clips, plots
from f110_sb3.auditing.measure import APPROACH_SECONDS, Measured
from f110_sb3.auditing.trials import NO_TIME
from f110_sb3.auditing.variants import defenders_of
from f110_sb3.evaluation.intervals import span
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.render import page
from f110_sb3.search.report import nearest_miss, verdict_in_words


def render_page(
    matchup: Matchup, measured: Measured, named: Iterable[object], deadline: float
) -> str:
    """``named`` is what the user gave the command. Past ``deadline``, fewer clips are made."""
    audit = measured.figures
    scenario = matchup.scenario
    figures = {"robustness": plots.robustness(audit["robustness"])}
    if crashes := audit["crashes"]:
        figures["places"] = plots.places(measured.tracks, crashes)
        figures["manoeuvre"] = plots.manoeuvre(scenario.vehicle(defenders_of(scenario)[0]), crashes)
    found = measured.weaknesses
    return page.render_page(
        "auditing/report.html",
        scenario,
        named,
        {"span": span, "verdict": verdict_in_words, "nearest_miss": nearest_miss},
        audit=audit,
        plots=figures,
        weakness_clips={} if found is None else clips.weakness_clips(found, deadline),
        episode_clips=clips.episode_clips(matchup, audit["rows"]),
        no_time=NO_TIME,
        approach_seconds=APPROACH_SECONDS,
    )

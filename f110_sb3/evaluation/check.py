"""Looking for trouble in a scenario before it costs a training run."""

from typing import Any

from f110_sb3.config.schema import Scenario
from f110_sb3.errors import warn
from f110_sb3.evaluation import solo
from f110_sb3.sim.maps.track import Track
from f110_sb3.task.arena import Arena

FAIR_CRASH_RATE = 0.01


def describe_track(track: Track) -> dict[str, Any]:
    line = track.centerline
    return {
        "name": track.name,
        "hash": track.digest,
        "size_m": [round(pixels * track.resolution, 2) for pixels in track.shape[::-1]],
        "wall_segments": len(track.segments),
        "centerline": line and {"closed": line.closed, "length_m": round(line.length, 2)},
        "finish_line": None if track.finish is None else track.finish.round(4).tolist(),
        "spawn_points": track.spawns,
    }


def check_fairness(
    scenario: Scenario, episodes: int = solo.EPISODES, diagnose: bool = False
) -> solo.SoloTrial | None:
    """Drive the scripted defender alone, if there is one, and warn if it does badly."""
    if solo.defender_of(scenario) is None:
        return None
    seconds = solo.SECONDS * episodes / solo.EPISODES
    trial = solo.solo_trial(scenario, episodes, seconds, diagnose)
    if scenario.environment.task != "gaplock":
        return trial
    if trial.crash_share > FAIR_CRASH_RATE:
        advice = "Slow it down, or report strict_success_rate."
        warn(
            f"the defender crashes by itself on this map ({trial.crashes} of {trial.episodes} "
            "episodes), so a win may not be the attacker's doing. "
            + ("The last lines say why." if trial.mistakes else advice)
        )
    if not diagnose and trial.call_seconds is not None and (trial.errors or not trial.moves):
        symptom = f"fails ({trial.errors[0]})" if trial.errors else "makes no progress"
        warn(f"alone, the defender {symptom}. `f110-sb3 check` looks for the reason.")
    return trial


def check_shaping(arena: Arena) -> None:
    for state in arena.states:
        if state.agent.role == "attacker":
            shaping, win, unbounded = arena.rewards[state.car].shaping_against_win("target_crash")
            if shaping >= win:
                warn(
                    f"{state.name}'s shaping can outweigh a win: it can pay {shaping:.1f} in an "
                    f"episode, and a win pays {win:g}. Raise terminal.target_crash, or lower the "
                    "dense terms or max_steps."
                )
            for name in unbounded:
                warn(
                    f"reward term '{name}' has no best(seconds), so it is not weighed against a win"
                )

"""Ranking a controller's lines by how much more they run before failures than elsewhere.

That ranking, spectrum-based fault localisation, also raises sound emergency code. So an experiment
follows: the episodes are played with the line skipped. That reorders the suspects, and one is
called confident only if the failures go away.
"""

import ast
import collections
import dataclasses
import enum
import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from f110_sb3 import reporter
from f110_sb3.analysis.staging import open_monitor
from f110_sb3.controllers.debugging import observe_calls
from f110_sb3.controllers.spec import Observer
from f110_sb3.errors import UserError
from f110_sb3.explaining.evidence import Evidence, Line, Sample, TracedWindow
from f110_sb3.explaining.tracing import SkipObserver, ValueObserver, ignore_breakpoints
from f110_sb3.monitors.episode_specs import EpisodeSpec, rollout
from f110_sb3.monitors.monitor import trajectory_of

_LEAST_EXCESS = 0.02
_MOST_SUSPECTS = 10
_MOST_SKIPPED = 6
_FIRST_VARIANTS = 40
"""How many variants are played without every line that is skipped."""
_LEAST_FIXED = 0.5
"""The share of the cases that skipping a line must fix, for all the variants to be played."""
_MOST_LEFT = 1 / 3
"""The share of the variants' failures that may remain without a line that is their cause."""
_CHANCE = 0.01


class Effect(enum.StrEnum):
    """What skipping shows that a line does, from the most suspicious to the least."""

    HARMS = "harms"
    """The controller fails far less without it."""
    NOTHING = "nothing"
    """No command changes, although the line runs mostly in danger."""
    LITTLE = "little"
    """The commands change, but the failures neither go away nor clearly grow."""
    NEEDED = "needed"
    """The controller cannot run without it."""
    PROTECTS = "protects"
    """The controller fails more without it."""


@dataclass
class Skipping:
    """What happened with a line skipped in every call."""

    fixed: int
    """The cases that no longer fail."""
    variants: int
    variants_failed: int
    variants_failed_with_line: int
    effect: Effect


class _Played(NamedTuple):
    failed: list[bool]
    commands: list[bytes]
    """Each episode's commands."""
    errors: int


@dataclass
class Suspect:
    """A line that runs more before failures than elsewhere, or in which the controller failed."""

    file: str
    line: int
    source: str
    windows: dict[str, int]
    """For each kind of window, in how many the line ran."""
    calls: dict[str, float]
    """For each kind of window, the share of the calls in which it ran."""
    errors: int
    """The cases that end with an error in this line."""
    confident: bool
    """Whether it raises, or the controller fails far less without it."""
    skipping: Skipping | None = None
    values: dict[str, str] = dataclasses.field(default_factory=dict)
    """Of the names that it and its conditions use, just after it ran in ``case`` at ``seconds``."""
    case: str | None = None
    seconds: float | None = None


def find_suspects(traced: Sequence[TracedWindow], error_lines: Sequence[str]) -> list[Suspect]:
    """The suspects, likeliest first. ``error_lines`` has a ``file:line`` for each failed call."""
    suspects = rank_lines(traced, error_lines)
    failing = [one for one in traced if one.window.sample is Sample.FAILURE]
    evidence = list(dict.fromkeys(one.evidence for one in failing))
    skippable = ((one, after) for one in suspects if (after := _next_line(one.file, one.line)))
    if suspects and not any(suspect.confident for suspect in suspects):
        usual = _play([(one, one.cases) for one in evidence], ignore_breakpoints)
        for _, (suspect, after) in zip(range(_MOST_SKIPPED), skippable, strict=False):
            reporter.say_occasionally(f"Trying the controller without line {suspect.line}")
            observer = SkipObserver(suspect.file, suspect.line, after)
            suspect.skipping = _try_skipping(observer, evidence, usual)
            suspect.confident = suspect.skipping.effect is Effect.HARMS
    _read_values(suspects, failing)
    return sorted(suspects, key=_rank)


def _rank(suspect: Suspect) -> tuple[int, int, int]:
    """Of two lines that both harm, the one whose removal leaves fewer failures is likelier."""
    effect = suspect.skipping.effect if suspect.skipping else Effect.LITTLE
    left = suspect.skipping.variants_failed if suspect.confident and suspect.skipping else 0
    return -suspect.errors, list(Effect).index(effect), left


def rank_lines(traced: Sequence[TracedWindow], error_lines: Sequence[str]) -> list[Suspect]:
    """The lines with the greatest excess before failures."""
    shares: dict[Line, NDArray] = collections.defaultdict(lambda: np.zeros(len(traced)))
    for index, one in enumerate(traced):
        counts = collections.Counter(line for lines in one.calls.values() for line in lines)
        for place, count in counts.items():
            shares[place][index] = count / len(one.calls)
    samples = np.array([one.window.sample for one in traced])
    ranked = []
    for (file, line), own in sorted(shares.items()):
        by_sample = {sample: own[samples == sample] for sample in Sample}
        errors = error_lines.count(f"{file}:{line}")
        suspect = Suspect(
            file=file,
            line=line,
            source=linecache.getline(file, line).strip(),
            windows={name: int(np.count_nonzero(one)) for name, one in by_sample.items()},
            calls={name: float(one.sum() / max(len(one), 1)) for name, one in by_sample.items()},
            errors=errors,
            confident=errors > 0,
        )
        excess = _excess(by_sample)
        if suspect.windows[Sample.FAILURE] and (errors or excess >= _LEAST_EXCESS):
            ranked.append(((errors, excess), suspect))
    ranked.sort(key=lambda pair: pair[0], reverse=True)
    return [suspect for _, suspect in ranked[:_MOST_SUSPECTS]]


def _excess(shares: dict[Sample, NDArray]) -> float:
    """A line's share of the calls before failures, less its mean share in the other two kinds.

    A line that runs only once before each failure has a small share of the calls. So if it hardly
    runs elsewhere, its share of the windows counts instead.
    """
    failing = shares[Sample.FAILURE]
    others = [shares[kind] for kind in (Sample.NEAR_MISS, Sample.ORDINARY) if len(shares[kind])]
    if not (len(failing) and others):
        return 0.0
    by_calls = failing.mean() - np.mean([other.mean() for other in others])
    by_windows = (failing > 0).mean() - 4 * max((other > 0).mean() for other in others)
    return round(float(max(by_calls, by_windows)), 9)


def _try_skipping(observer: SkipObserver, evidence: Sequence[Evidence], usual: _Played) -> Skipping:
    """Play the cases and their variants with a line skipped. ``usual`` is the cases with the line.

    The cases cannot settle it. They were chosen because they fail, so any change may fix them.
    """
    cases = _play([(one, one.cases) for one in evidence], observer)
    fixed = cases.failed.count(False)
    is_promising = fixed >= _LEAST_FIXED * len(cases.failed)
    most = None if is_promising else max(_FIRST_VARIANTS // len(evidence), 1)
    variants = _play([(one, one.variants[:most]) for one in evidence], observer)
    without = np.array(variants.failed)
    with_line = np.concatenate([one.variants_failed[:most] for one in evidence])
    is_far_better = is_promising and without.sum() <= _MOST_LEFT * with_line.sum()
    if cases.errors > usual.errors:
        effect = Effect.NEEDED
    elif cases.commands == usual.commands:
        effect = Effect.NOTHING
    elif is_far_better and _fails_less(without, with_line):
        effect = Effect.HARMS
    else:
        effect = Effect.PROTECTS if _fails_less(with_line, without) else Effect.LITTLE
    return Skipping(fixed, len(without), int(without.sum()), int(with_line.sum()), effect)


def _fails_less(one: NDArray, other: NDArray) -> bool:
    """A sign test on the episodes in which only one of two controllers fails."""
    return bool(special.bdtr(int((one & ~other).sum()), int((one != other).sum()), 0.5) < _CHANCE)


def _play(work: Sequence[tuple[Evidence, Sequence[EpisodeSpec]]], observer: Observer) -> _Played:
    failed: list[bool] = []
    commands: list[bytes] = []
    errors = 0
    for evidence, specs in work:
        with observe_calls(observer), open_monitor(evidence.scenario, len(specs)) as monitor:
            try:
                episodes = rollout(monitor.batch, specs)
            except UserError:  # it cannot drive at all without the line
                count = sum(len(specs) for _, specs in work)
                return _Played([True] * count, [], errors=count)
            failed += [monitor.first_failure(one) is not None for one in episodes]
        commands += [trajectory_of(one).requested.tobytes() for one in episodes]
        errors += sum(bool(one.error) for one in episodes)
    return _Played(failed, commands, errors)


def _read_values(suspects: Sequence[Suspect], failing: Sequence[TracedWindow]) -> None:
    """Fill in the values at each suspect's last run in a failure window."""
    waiting = {(suspect.file, suspect.line): suspect for suspect in suspects}
    # A line that raises is best seen in a case where it does, and there it runs in the last call.
    first = next(iter(waiting), None)
    for one in sorted(failing, key=lambda one: first not in one.calls[max(one.calls)]):
        last_runs = {line: time for time, lines in one.calls.items() for line in lines}
        found = {line: waiting.pop(line) for line in list(waiting) if line in last_runs}
        if not found:
            continue
        wanted: dict[float, dict[Line, list[str]]] = collections.defaultdict(dict)
        for line, suspect in found.items():
            suspect.case, suspect.seconds = one.window.case, last_runs[line]
            wanted[last_runs[line]][line] = _names_used(*line)
        for _, notes in one.evidence.observe([one.window], ValueObserver(dict(wanted))):
            for line, values in (pair for note in notes for pair in note.note.items()):
                found[line].values = values


def _statements_around(file: str, line: int) -> Iterator[tuple[ast.AST, list[ast.stmt], int]]:
    """From the module inwards: each node that holds the line, its block, and the index in that."""
    node: ast.AST = ast.parse("".join(linecache.getlines(file)))
    while True:
        blocks = (getattr(node, name, []) for name in ("body", "orelse", "handlers", "finalbody"))
        places = [
            (block, index)
            for block in blocks
            for index, statement in enumerate(block)
            if statement.lineno <= line <= statement.end_lineno
        ]
        if not places:
            return
        block, index = places[0]
        yield node, block, index
        node = block[index]


def _next_line(file: str, line: int) -> int | None:
    """Where to jump to, to skip the simple statement that begins on a line. None if it cannot."""
    path = list(_statements_around(file, line))[::-1]
    statement = path[0][1][path[0][2]] if path else None
    if statement is None or statement.lineno != line or hasattr(statement, "body"):
        return None
    if getattr(path[0][0], "lineno", 0) == line:  # as in `if near: brake()`
        return None
    for parent, block, index in path:
        if index + 1 < len(block):
            return block[index + 1].lineno
        if isinstance(parent, ast.For | ast.While):
            return parent.lineno
        if not isinstance(parent, ast.If):
            break
    return None


def _names_used(file: str, line: int) -> list[str]:
    """The variables in the statement on a line, and then those in the conditions around it."""
    parts: list[ast.AST] = []
    for _, block, index in _statements_around(file, line):
        statement = block[index]
        if isinstance(statement, ast.If | ast.While):
            parts.append(statement.test)
        elif isinstance(statement, ast.For):
            parts.append(statement.target)
        elif not hasattr(statement, "body"):
            parts.append(statement)
    nodes = [node for part in reversed(parts) for node in ast.walk(part)]
    # In `self.limits.speed` the whole name is wanted, and in `self.scan.min()` the array.
    methods = [node.func for node in nodes if isinstance(node, ast.Call)]
    fields = [node for node in nodes if isinstance(node, ast.Attribute) and node not in methods]
    unwanted = methods + [field.value for field in fields]
    names = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute))
    texts = (ast.unparse(node) for node in names if node not in unwanted)
    return [text for text in dict.fromkeys(texts) if text != "self"]

"""Ranking a controller's lines by how much more they run before failures than elsewhere.

That ranking, spectrum-based fault localisation, also raises sound emergency code. So a suspect is
called confident only after an experiment: with the line skipped, the failures must go away.
"""

import ast
import collections
import dataclasses
import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from f110_sb3 import reporter
from f110_sb3.analysis.staging import open_monitor
from f110_sb3.controllers.debugging import observe_calls
from f110_sb3.errors import UserError
from f110_sb3.explaining.evidence import Evidence, Line, Sample, TracedWindow
from f110_sb3.explaining.tracing import SkipObserver, ValueObserver
from f110_sb3.monitors.episode_specs import EpisodeSpec, rollout

_LEAST_EXCESS = 0.05
_MOST_SUSPECTS = 10
_MOST_SKIPPED = 4
_LEAST_FIXED = 0.5
"""The share of the cases that skipping a line must fix, for its variants to be played too."""
_MOST_LEFT = 1 / 3
"""The share of the variants' failures that may remain without a line that is their cause."""
_CHANCE = 0.01


@dataclass
class Skipping:
    """What happened with a line skipped in every call."""

    fixed: int
    """The cases that no longer fail."""
    variants: int = 0
    """How many variants were played too. None are, unless most cases were fixed."""
    variants_failed: int = 0
    variants_failed_with_line: int = 0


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
    if not any(suspect.confident for suspect in suspects):
        for _, (suspect, after) in zip(range(_MOST_SKIPPED), skippable, strict=False):
            reporter.say_occasionally(f"Trying the controller without line {suspect.line}")
            _try_skipping(suspect, SkipObserver(suspect.file, suspect.line, after), evidence)
    _read_values(suspects, failing)
    return sorted(suspects, key=_confidence, reverse=True)


def _confidence(suspect: Suspect) -> tuple[bool, int, int]:
    """Of two lines that both help, the one whose removal leaves fewer failures is likelier."""
    left = suspect.skipping.variants_failed if suspect.confident and suspect.skipping else 0
    return suspect.confident, suspect.errors, -left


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


def _try_skipping(suspect: Suspect, observer: SkipObserver, evidence: Sequence[Evidence]) -> None:
    """Play the cases with the line skipped and, if that fixes most of them, their variants too.

    The cases cannot settle it. They were chosen because they fail, so any change may fix them.
    """
    cases = np.concatenate([_fails(one, one.cases, observer) for one in evidence])
    suspect.skipping = skipping = Skipping(fixed=int((~cases).sum()))
    if skipping.fixed < _LEAST_FIXED * len(cases):
        return
    without = np.concatenate([_fails(one, one.variants, observer) for one in evidence])
    with_line = np.concatenate([one.variants_failed for one in evidence])
    skipping.variants = len(without)
    skipping.variants_failed = int(without.sum())
    skipping.variants_failed_with_line = int(with_line.sum())
    broken, differing = int((without & ~with_line).sum()), int((without != with_line).sum())
    is_significant = special.bdtr(broken, differing, 0.5) < _CHANCE  # a sign test
    suspect.confident = bool(is_significant and without.sum() <= _MOST_LEFT * with_line.sum())


def _fails(evidence: Evidence, specs: Sequence[EpisodeSpec], observer: SkipObserver) -> NDArray:
    with observe_calls(observer), open_monitor(evidence.scenario, len(specs)) as monitor:
        try:
            episodes = rollout(monitor.batch, specs)
        except UserError:  # it cannot drive at all without the line
            return np.ones(len(specs), bool)
        return np.array([monitor.first_failure(episode) is not None for episode in episodes])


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

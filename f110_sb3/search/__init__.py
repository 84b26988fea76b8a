"""Searching an attacker's moves for a defender's failures.

From each start (a seed), one round is repeated until the budget of controller calls is spent:

1. ``archive`` picks promising states among those reached so far.
2. ``rollouts`` restores each state into a world, and plays on with moves from a ``samplers`` class.
3. ``heuristics`` scores the new states by how near the defender is to failing, for the archive.
4. What looks like a failure is a candidate. ``search`` replays it from the start, and the monitor
   decides whether it is one.

``resumable`` stores each failure as a case, has ``analysis.verdicts`` shrink it, and writes the
``report``.
"""

DEFAULT_BUDGET = 30_000
"""Calls of the defender for each start. It stands here so that ``--help`` can read it quickly."""

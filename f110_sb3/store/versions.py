"""Every stored format. Those that release 64756e8 wrote were all of version 1.

A new key whose default means what its absence meant needs no new version. Any other change adds an
upgrade here, and a fixture of the old version to ``tests/stored``.
"""

from f110_sb3.store import checkpoint_v1, scenario_v1
from f110_sb3.store.chain import Format

SCENARIO = Format("version", (scenario_v1.upgrade,))
"""A scenario, whether a user wrote it or a folder, zip or study stored it."""
ZIP = Format("format")
"""The manifest in a model zip."""
CHECKPOINT = Format("format", (checkpoint_v1.upgrade,))
"""``checkpoint/state.json`` in a checkpoint's zip."""
RUN = Format("format_version")
"""A run folder's ``run.json``."""
HARDENING = Format("format", (lambda job: job | {"attackers_only": True},))
"""A hardening folder's ``harden.json``. In version 1, defenders met no traffic and no cases."""
CASE = Format("case_format")
"""A stored failure."""
SEARCH = Format("format")
"""A search's ``falsify.json``."""
STUDY = Format("format")
"""The ``f110_sb3`` attribute of an Optuna study."""
ATTACK = Format("format")
"""An attack's ``attack.json``."""
STRESS = Format("format")
"""A grade's ``stress.json``, and the ``episodes.json`` that it resumes from."""
FINGERPRINT = Format("format")
"""What the results in an output folder depend on."""
KNOWN = Format("format")
"""The list of known failures that `replay --known` takes."""
EXPLANATION = Format("format")
"""``explain.json``."""

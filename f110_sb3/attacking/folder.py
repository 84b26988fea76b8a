"""An attack's folder: a run folder that also remembers what the user asked for."""

import itertools
from pathlib import Path
from typing import Any

from f110_sb3 import reporter
from f110_sb3.attacking.request import AttackRequest
from f110_sb3.config import origin, trust
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.engine.scenario.stored import StoredScenario, fingerprint_of, store
from f110_sb3.errors import UserError
from f110_sb3.models.params import check_params
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.files import read_json, slug, write_json, write_text
from f110_sb3.store.fingerprint import Fingerprint
from f110_sb3.store.folders import EARLIER, OutputFolder
from f110_sb3.store.versions import ATTACK
from f110_sb3.training import run_folder

RECORD = "attack.json"
SCENARIO = "scenario.yaml"


class AttackFolder(OutputFolder):
    """Its ``scenario.yaml`` is the task, which the user may edit between runs."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "attack")

    @classmethod
    def for_request(cls, request: AttackRequest, out: Path | None) -> "AttackFolder":
        """With no ``out``, the first folder of this name that is free or holds the same attack."""
        asked = request.written()
        if out is not None:
            cls(out).require_usable(request)
            return cls(out)
        track = asked.get("environment.map") or asked.get("--scenario")
        stem = f"attack_{request.name}"
        if isinstance(track, str):
            stem += f"_{slug(Path(track).stem)}"
        names = (f"{stem}-{number}" for number in itertools.count(2))
        folders = (cls(run_folder.RUNS / name) for name in itertools.chain([stem], names))
        return next(folder for folder in folders if folder._is_free_or_for(asked))

    @property
    def is_begun(self) -> bool:
        return (self.path / RECORD).is_file() and run_folder.is_begun(self.path)

    def _is_empty(self) -> bool:
        return all(path.name == RECORD for path in run_folder.contents(self.path))

    def _is_free_or_for(self, asked: dict[str, Any]) -> bool:
        return self._asked_before() == asked if self.is_begun else self._is_empty()

    def require_usable(self, request: AttackRequest) -> None:
        """Refuse a folder that holds anything but this same attack."""
        if not self.is_begun:
            if not self._is_empty():
                raise UserError(
                    f"{self.path} is not empty, and is no attack. Choose another --out."
                )
            return
        before = self._asked_before()
        for key, value in request.written().items():
            if before.get(key) != value:
                raise UserError(
                    f"the attack in {self.path} began with {key} {before.get(key, 'unset')}, not "
                    f"{value}. Choose another --out, or edit {self.path / SCENARIO} and repeat "
                    "the original command."
                )

    def _asked_before(self) -> dict[str, Any]:
        """What the user chose, by dotted key, with their files where they are today."""
        path = self.path / RECORD
        asked = ATTACK.upgrade(read_json(path), path).get("asked")
        if not isinstance(asked, dict):
            raise UserError(f"{path} is damaged. Choose another --out.")
        return dict(origin.renamed(asked, run_folder.stored_scenario(self.path).stored_paths.names))

    def _write_asked(self, asked: dict[str, Any]) -> None:
        write_json(self.path / RECORD, ATTACK.stamped({"asked": asked}))

    def begin(self, request: AttackRequest, scenario: Scenario) -> None:
        self._write_asked(request.written())
        write_text(self.path / SCENARIO, dump_yaml(store(scenario, self.path)))

    def scenario(self) -> Scenario:
        """The task as its file says now, edits included."""
        stored = run_folder.stored_scenario(self.path)
        trust.announce(self.path)
        stored.warn_of_changes()
        return load_scenario(stored.document(), check_params=check_params)

    def adopt(self, scenario: Scenario) -> Path | None:
        """Make this the folder's task. Returns where the results of another task were moved."""
        # Training will store today's paths in scenario.yaml, and the record must agree with it.
        self._write_asked(self._asked_before())
        results = [
            path
            for path in run_folder.contents(self.path)
            if path.name not in (RECORD, SCENARIO, EARLIER)
        ]
        before = set(self.path.glob(f"{EARLIER}/*"))
        fingerprint = fingerprint_of(scenario, {}, run_folder.MAY_CHANGE)
        if notice := self.resume(fingerprint, results, unrecorded=self._as_trained, restart=True):
            reporter.say(notice)
        return min(set(self.path.glob(f"{EARLIER}/*")) - before, default=None)

    def _as_trained(self) -> Fingerprint:
        """For a folder of release 9d3839f, whose ``scenario.yaml`` may have been edited since."""
        stored = run_folder.stored_scenario(self.path)
        fingerprint = stored.fingerprint({}, run_folder.MAY_CHANGE)
        for path in self.path.glob("*model.zip"):
            if manifest := ModelZip(path).manifest:
                trained = StoredScenario.of(manifest.scenario | {"origin": manifest.origin}, path)
                fingerprint.settings = trained.fingerprint({}, run_folder.MAY_CHANGE).settings
        return fingerprint

"""An attack's folder: a run folder that also remembers what was asked, and what was trained on."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from f110_sb3.attacking.request import AttackRequest
from f110_sb3.config import origin, trust
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.engine.scenario.kept_maps import is_kept_maps
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.engine.scenario.stored import origin_of, store
from f110_sb3.errors import UserError
from f110_sb3.models.params import check_params
from f110_sb3.store.files import slug, write_json, write_text
from f110_sb3.store.folders import LOCK, holding
from f110_sb3.store.versions import ATTACK
from f110_sb3.training import run_folder

RECORD = "attack.json"
SCENARIO = "scenario.yaml"
EARLIER = "earlier"


class _Record(BaseModel):
    asked: dict[str, Any]
    """What the user chose, by dotted key."""
    task: str
    """A digest of the scenario and of the code that the folder's run trains on."""


def _placeless(value: Any) -> Any:
    """A file goes by its name alone, so that a project can move. Digests tell contents apart."""
    if isinstance(value, list):
        return [_placeless(item) for item in value]
    if isinstance(value, dict):
        return {key: _placeless(item) for key, item in value.items()}
    if isinstance(value, str) and Path(value).is_absolute():
        return Path(value).name
    return value


@dataclass(frozen=True)
class AttackFolder:
    path: Path

    @classmethod
    def for_request(cls, request: AttackRequest, out: Path | None) -> "AttackFolder":
        """With no ``out``, the first folder of this name that is free or holds the same attack."""
        asked = request.written()
        if out is not None:
            cls(out)._require_usable(asked)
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

    def _require_usable(self, asked: dict[str, Any]) -> None:
        if not self.is_begun:
            if not self._is_empty():
                raise UserError(
                    f"{self.path} is not empty, and is no attack. Choose another --out."
                )
            return
        before = self._asked_before()
        for key, value in asked.items():
            if before.get(key) != value:
                raise UserError(
                    f"the attack in {self.path} began with {key} {before.get(key, 'unset')}, not "
                    f"{value}. Choose another --out, or edit {self.path / SCENARIO} and repeat "
                    "the original command."
                )

    def _asked_before(self) -> dict[str, Any]:
        """With the user's files where they are today."""
        names = run_folder.stored_scenario(self.path).whereabouts.names
        return dict(origin.renamed(self._read().asked, names))

    def _read(self) -> _Record:
        path = self.path / RECORD
        try:
            return _Record.model_validate(ATTACK.upgrade(json.loads(path.read_bytes()), path))
        except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, TypeError) as error:
            raise UserError(f"{path} is damaged. Choose another --out.") from error

    def _write(self, record: _Record) -> None:
        write_json(self.path / RECORD, ATTACK.stamped(record.model_dump()))

    def begin(self, request: AttackRequest, scenario: Scenario) -> None:
        with holding(self.path):
            asked = request.written()
            self._write(_Record(asked=asked, task=""))
            write_text(self.path / SCENARIO, dump_yaml(store(scenario, self.path)))

    def scenario(self) -> Scenario:
        """As its file says now, edits included."""
        stored = run_folder.stored_scenario(self.path)
        trust.announce(self.path)
        stored.warn_of_changes()
        return load_scenario(stored.document(), check_params=check_params)

    def _task(self, scenario: Scenario) -> str:
        settings = run_folder.stored_scenario(self.path).settings()
        fixed = {
            key: value
            for key, value in _placeless(settings).items()
            if not key.startswith(run_folder.MAY_CHANGE)
        }
        code = sorted(origin_of(scenario).files.values())
        return origin.digest(json.dumps([fixed, code], sort_keys=True).encode())

    def adopt(self, scenario: Scenario) -> Path | None:
        """Make this the task of the folder's run. Returns where the run of another task went."""
        with holding(self.path):
            task = self._task(scenario)
            moved = None
            if self._read().task != task:
                moved = self._set_aside()
            self._write(_Record(asked=self._asked_before(), task=task))
            return moved

    def _set_aside(self) -> Path | None:
        kept = (RECORD, SCENARIO, EARLIER, LOCK)
        results = [
            path for path in self.path.iterdir() if path.name not in kept and not is_kept_maps(path)
        ]
        if not results:
            return None
        places = (self.path / EARLIER / str(number) for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        place.mkdir(parents=True)
        for path in results:
            path.rename(place / path.name)
        return place

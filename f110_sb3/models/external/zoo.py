"""The settings that RL Zoo writes beside a model: ``args.yml`` and ``config.yml``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from f110_sb3 import limits
from f110_sb3.config.text import read_text
from f110_sb3.config.yaml_io import python_literal
from f110_sb3.errors import UserError

_OUR_ENV = "F110Gaplock-v0"
_HARMLESS_WRAPPERS = {
    *("Monitor", "VecMonitor", "RecordEpisodeStatistics", "VecCheckNan", "FlattenObservation"),
    *("ClipReward", "NormalizeReward", "TransformReward"),
    *("VecFrameStack", "VecNormalize"),
}
"""They leave observations and actions alone, or the zip itself shows what they did."""


class _Loader(yaml.SafeLoader):
    """The Zoo dumps Python objects. Here each is only the data that it was made from."""


def _as_data(loader: _Loader, tag: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return dict(*items) if tag.endswith("collections.OrderedDict") else items
    return tag.removeprefix("name:")


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _as_data)


def _read(path: Path) -> dict[str, Any]:
    text = read_text(path, limits.YAML_BYTES)
    try:
        return dict(yaml.load(text, _Loader))
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise UserError(f"{path}: cannot be read as RL Zoo's settings ({error})") from error


def _wrapper_names(entry: Any) -> list[str]:
    """An entry is a name, a mapping from a name to its arguments, or a list of those."""
    if isinstance(entry, list):
        return [name for item in entry for name in _wrapper_names(item)]
    if isinstance(entry, dict):
        return list(entry)
    return [str(entry)] if entry else []


@dataclass(frozen=True)
class ZooRun:
    folder: Path
    env_id: str
    env_kwargs: dict[str, Any]
    config: dict[str, Any]

    @property
    def frame_stack(self) -> int:
        return int(self.config.get("frame_stack") or 1)

    @property
    def normalizes(self) -> bool:
        """Whether observations were normalised, and not only rewards."""
        choice = self.config.get("normalize")
        if isinstance(choice, str):
            choice = python_literal(choice)
        return bool(choice.get("norm_obs", True) if isinstance(choice, dict) else choice)

    def scenario(self) -> tuple[Any, dict[str, Any]]:
        """The scenario that it trained in, and the overrides of that."""
        if self.env_id != _OUR_ENV:
            return {"environment": {"id": self.env_id, "kwargs": self.env_kwargs}}, {}
        return self.env_kwargs.get("scenario", "gaplock"), self.env_kwargs.get("overrides") or {}

    def require_no_wrappers(self) -> None:
        for key in ("env_wrapper", "vec_env_wrapper"):
            for name in _wrapper_names(self.config.get(key)):
                if name.rpartition(".")[2] not in _HARMLESS_WRAPPERS:
                    raise UserError(
                        f"{self.folder / 'config.yml'}: {key}: the model was trained inside "
                        f"{name}, which cannot be applied here, so its score would be wrong. "
                        "Train without it, or evaluate with the Zoo's own enjoy script."
                    )


def find_zoo_run(zip_path: Path) -> ZooRun | None:
    """The Zoo keeps them in a folder named for the env. Its uploads keep them beside the zip."""
    beside = zip_path.parent
    for arguments_file in [*sorted(beside.glob("*/args.yml")), *beside.glob("args.yml")]:
        folder = arguments_file.parent
        is_named = folder.name == zip_path.stem or zip_path.stem == "best_model"
        is_checkpoint = zip_path.stem.startswith("rl_model_")
        if not (folder / "config.yml").is_file():
            continue
        if not (is_named or is_checkpoint or folder == beside):
            continue
        arguments = _read(arguments_file)
        env_id = arguments.get("env")
        if not isinstance(env_id, str) or "algo" not in arguments:
            continue
        config = _read(folder / "config.yml")
        env_kwargs = arguments.get("env_kwargs") or config.get("env_kwargs") or {}
        return ZooRun(folder, env_id, env_kwargs, config)
    return None

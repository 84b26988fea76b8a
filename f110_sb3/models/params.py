"""Checking a learner's `params` against the signature of its class."""

import functools
import inspect
import re
from typing import Annotated, Any, Literal

import torch
from pydantic import BaseModel, BeforeValidator, Field, create_model
from stable_baselines3.common import torch_layers
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from f110_sb3.config import algorithms
from f110_sb3.config.fields import (
    NUMERIC,
    STRICT,
    Count,
    NonNegative,
    Number,
    Positive,
    Section,
    Share,
    Whole,
)
from f110_sb3.config.lookup import find_part, load_object, load_shipped
from f110_sb3.config.problems import HINTS, Problems
from f110_sb3.config.yaml_io import Key
from f110_sb3.errors import UserError, suggest, warn


def algorithm_class(name: str) -> type[BaseAlgorithm]:
    if name in algorithms.names():
        return load_shipped(algorithms.entry(name).implementation)
    return load_object(name)


def policy_name(cls: type[BaseAlgorithm]) -> str:
    return next((name for name in cls.policy_aliases if name.startswith("Mlp")), "MlpPolicy")


def _by_lower_name(module: Any, base: type) -> dict[str, type]:
    classes = {name.lower(): cls for name, cls in vars(module).items() if inspect.isclass(cls)}
    return {name: cls for name, cls in classes.items() if issubclass(cls, base) and cls is not base}


def _activations() -> dict[str, type]:
    """Those of torch that take no argument and keep the size of a layer."""
    unfit = {"GLU", "MultiheadAttention", "Softmax2d", "Threshold"}
    names = {*torch.nn.modules.activation.__all__, "Identity"} - unfit
    return {name.lower(): getattr(torch.nn, name) for name in names}


_CHOICES = {
    "activation_fn": _activations(),
    "optimizer_class": _by_lower_name(torch.optim, torch.optim.Optimizer)
    | {"rmsproptflike": RMSpropTFLike},
    "features_extractor_class": _by_lower_name(torch_layers, torch_layers.BaseFeaturesExtractor),
}


def named_class(key: str, name: str) -> Any:
    """The class that a value of ``activation_fn``, or of a key ending in ``_class``, names."""
    plain = name if ":" in name else name.rpartition(".")[2].lower().replace("_", "")
    return find_part(plain, _CHOICES.get(key, {}), key)


def _rate(value: Any) -> Any:
    """A positive number, or the Zoo's ``lin_3e-4``: from that value down to zero."""
    linear = isinstance(value, str) and value.startswith("lin_")
    text = str(value).removeprefix("lin_")
    if not re.fullmatch(r"[\d_]*\.?\d+\.?([eE][-+]?\d+)?", text) or not 0 < float(text) < 1e30:
        raise ValueError("expected a positive number, or lin_3e-4 for one that falls to zero")
    return value if linear else float(text)


def _auto(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"auto(_\d*\.?\d+)?", value):
        raise ValueError("expected a number, auto, or auto_0.1 to start from a value")
    return value


def unwrapped(layers: Any) -> Any:
    """Before 1.8, SB3 wrote ``[dict(pi=..., vf=...)]``, and it still reads that."""
    if isinstance(layers, list) and len(layers) == 1 and isinstance(layers[0], dict):
        return layers[0]
    return layers


class Normalize(Section):
    norm_obs: bool = True
    norm_reward: bool = True


Rate = Annotated[float | str, BeforeValidator(_rate)]
Units = Annotated[Count, Field(le=16_384)]
Layers = Annotated[list[Units], Field(max_length=64)]
_Architecture = Layers | dict[Literal["pi", "vf", "qf"], Layers]
_OrAuto = Annotated[Number | str, BeforeValidator(_auto)]
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("learning_rate", "clip_range"), Rate),
    **dict.fromkeys(("gamma", "gae_lambda", "tau", "priority_alpha", "priority_beta"), Share),
    **dict.fromkeys(("exploration_initial_eps", "exploration_final_eps"), Share),
    **dict.fromkeys(("n_steps", "batch_size", "n_epochs", "buffer_size", "policy_delay"), Count),
    **dict.fromkeys(("n_quantiles", "n_critics", "lstm_hidden_size", "n_lstm_layers"), Units),
    **dict.fromkeys(("vf_coef", "target_policy_noise", "target_noise_clip"), NonNegative),
    **dict.fromkeys(("max_grad_norm", "target_kl"), Positive | None),
    "exploration_fraction": Annotated[Share, Field(gt=0)],
    "target_update_interval": Count,
    "learning_starts": Whole,
    "clip_range_vf": Rate | None,
    "gradient_steps": Annotated[int, Field(ge=-1), NUMERIC],
    "train_freq": Count | tuple[Count, Literal["step", "episode"]],
    "target_entropy": Number | Literal["auto"],
    "net_arch": Annotated[_Architecture | None, BeforeValidator(unwrapped)],
    "activation_fn": str,
    "device": str,
}
_ELSEWHERE = {
    "seed": "use experiment.seed",
    "tensorboard_log": "TensorBoard logs go to the run folder; choose it with --out",
    "action_noise": "use noise_type and noise_std",
    "stats_window_size": "rolling figures are always over 100 episodes",
    "n_envs": "use training.n_envs",
    "n_timesteps": "use experiment.timesteps",
}
_SUPPLIED = {"self", "env", "observation_space", "action_space", "lr_schedule", *_ELSEWHERE}


def _keywords(cls: type) -> dict[str, Any]:
    """Argument names and defaults, following ``**kwargs`` up to the base classes."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        if "__init__" in vars(base):
            parameters = inspect.signature(base.__init__).parameters.values()  # type: ignore[misc]
            named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
            found = {p.name: p.default for p in named} | found
            if all(p.kind is not p.VAR_KEYWORD for p in parameters):
                break
    return found


def default_of(cls: type, name: str) -> Any:
    """The default of one of a class's arguments, or None."""
    return _keywords(cls).get(name)


def _fields(cls: type) -> dict[str, Any]:
    fields = {}
    for name, default in _keywords(cls).items():
        if name not in _SUPPLIED and not name.startswith("_"):
            kind = {bool: bool, float: Number, int: Annotated[int, NUMERIC]}.get(type(default), Any)
            if name.endswith(("_class", "_kwargs")):
                kind = (str if name.endswith("_class") else dict[str, Any]) | None
            fields[name] = _TYPES.get(name, kind)
    return fields


def heads(cls: type[BaseAlgorithm]) -> tuple[str, ...]:
    """The names of an algorithm's actor and critic in ``net_arch``; none for a Q-learner."""
    if not issubclass(cls, OffPolicyAlgorithm):
        return ("pi", "vf")
    return ("pi", "qf") if "action_noise" in _keywords(cls) else ()


def _model(name: str, fields: dict[str, Any]) -> type[BaseModel]:
    optional: dict[str, Any] = {key: (kind, None) for key, kind in fields.items()}
    return create_model(name, __config__=STRICT, **optional)


def own_keys(cls: type[BaseAlgorithm]) -> dict[str, Any]:
    """The types of the `params` that training applies around a model, and that it never sees."""
    keys: dict[str, Any] = {"reward_scale": Positive}
    if issubclass(cls, OffPolicyAlgorithm):
        keys["standardize"] = bool
    # A plug-in may have arguments of the same names.
    free = {name: kind for name, kind in keys.items() if name not in _keywords(cls)}
    return free | {"normalize": bool | Normalize}


@functools.cache
def params_model(cls: type[BaseAlgorithm]) -> type[BaseModel]:
    fields = _fields(cls) | own_keys(cls)
    fields["policy"] = Literal[tuple(cls.policy_aliases) or ("MlpPolicy",)]
    if policy := cls.policy_aliases.get(policy_name(cls)):
        fields["policy_kwargs"] = _model("policy_kwargs", _fields(policy))
    fields |= {f"{head}_hidden_dims": Layers for head in heads(cls)}
    if issubclass(cls, OffPolicyAlgorithm):
        fields["updates_per_transition"] = Positive
    if heads(cls) == ("pi", "qf"):
        fields |= {"lr_actor": Rate, "lr_critic": Rate, "noise_std": NonNegative}
        fields["noise_type"] = Literal["normal", "ornstein-uhlenbeck"]
    if "target_entropy" in fields:
        fields |= {"ent_coef": _OrAuto, "lr_alpha": Rate}
    return _model(cls.__name__, fields)


def check_params(problems: Problems, key: Key, algorithm: str, params: dict[str, Any]) -> None:
    """Validate ``params``, and turn each value into its proper type in place."""
    cls = algorithm_class(algorithm)
    model = params_model(cls)
    for alias, path in algorithms.PARAM_ALIASES.items():
        # A plug-in may really call its own argument `lr` or `alpha`.
        if alias in model.model_fields and path[0] not in model.model_fields and path[0] in params:
            params[alias] = params.pop(path[0])
    for name in params.keys() - model.model_fields.keys():
        spellings = [
            a for a, path in algorithms.PARAM_ALIASES.items() if path[0] in model.model_fields
        ]
        hint = (HINTS | _ELSEWHERE).get(name) or suggest(name, [*model.model_fields, *spellings])
        also = [alias for alias, path in algorithms.PARAM_ALIASES.items() if path == (name,)]
        spelled = f" (also spelled {' or '.join(also)})" if also else ""
        problems.add((*key, name), f"{algorithm} has no such parameter{spelled}. {hint}")
    known = {name: value for name, value in params.items() if name in model.model_fields}
    valid = problems.validate(model, known, key)
    if valid is None:
        return
    params |= valid.model_dump(mode="json", exclude_unset=True)
    for prefix, section in (
        (key, params),
        ((*key, "policy_kwargs"), params.get("policy_kwargs") or {}),
    ):
        for name, value in section.items():
            if value is not None and (name == "activation_fn" or name.endswith("_class")):
                with problems.at(*prefix, name):
                    named_class(name, value)
    with problems.at(*key):
        _check_together(cls, params)


def _check_standardizable(cls: type[BaseAlgorithm], params: dict[str, Any]) -> None:
    normalize = params.get("normalize")
    if normalize is True or (normalize and normalize.get("norm_obs", True)):
        raise UserError("give standardize or a normalize with norm_obs, not both")
    has_extractor = "features_extractor_class" in (params.get("policy_kwargs") or {})
    if has_extractor or params.get("policy", policy_name(cls)) != "MlpPolicy":
        raise UserError("standardize needs MlpPolicy, with no features_extractor_class")


def _check_together(cls: type[BaseAlgorithm], params: dict[str, Any]) -> None:
    if "gradient_steps" in params and "updates_per_transition" in params:
        raise UserError("give gradient_steps or updates_per_transition, not both")
    if "lr_alpha" in params and not isinstance(params.get("ent_coef", "auto"), str):
        warn("lr_alpha has no effect with a fixed alpha. Set alpha: auto, or remove it.")
    if "standardize" in own_keys(cls) and params.get("standardize"):
        _check_standardizable(cls, params)
    if "noise_type" in params and "noise_std" not in params:
        raise UserError("noise_type needs noise_std")
    layers = (params.get("policy_kwargs") or {}).get("net_arch")
    if isinstance(layers, dict) and set(layers) != set(heads(cls)):
        named = f", or a list for each of {' and '.join(heads(cls))}" if heads(cls) else ""
        raise UserError(f"net_arch takes a list of layer sizes{named}")

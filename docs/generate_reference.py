"""``make reference``: write the key reference and the JSON Schema from the models themselves."""

import inspect
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from f110_sb3.config import paths
from f110_sb3.config.lookup import parameter_model
from f110_sb3.config.problems import models_in
from f110_sb3.config.schema import Scenario
from f110_sb3.drivers.table import DRIVERS
from f110_sb3.task.observations import OBSERVATION_TERMS
from f110_sb3.task.rewards import REWARD_TERMS

ROOT = Path(__file__).parent.parent
_SUFFIXES = {"agents": ".car_N", "agent_groups": ".NAME", "curriculum": "[i]"}
_HEADER = "# Scenario keys\n\nGenerated from the code by `make reference`.\n"


def _code(value: Any) -> str:
    plain = value.model_dump() if isinstance(value, BaseModel) else value
    return f"`{json.dumps(plain).replace(chr(34), '')}`"


def _section(model: type[BaseModel], title: str) -> str:
    rows, children = [], []
    for name, field in model.model_fields.items():
        inner = next(models_in(field.annotation), None)
        text = " ".join((field.description or "").split())
        default = (
            ""
            if field.is_required() or isinstance(field.default, BaseModel)
            else _code(field.default)
        )
        if inner is not None:
            suffix = _SUFFIXES.get(name, "")
            children.append(_section(inner, f"{title}.{name}{suffix}".lstrip(".")))
        rows.append(f"| `{name}` | {default} | {text or 'See below.'} |\n")
    table = f"\n## {title or 'Top level'}\n\n| Key | Default | Meaning |\n| --- | --- | --- |\n"
    return table + "".join(rows + children)


def _parts(title: str, parts: dict[str, Any]) -> str:
    text = f"\n## {title}\n\n| Name | What it does | Parameters, before any preset |\n"
    text += "| --- | --- | --- |\n"
    for name, part in parts.items():
        fields = parameter_model(part).model_fields.items()
        listed = (
            f"`{key}`" + ("" if f.is_required() else f" {_code(f.default)}") for key, f in fields
        )
        text += (
            f"| `{name}` | {' '.join(str(inspect.getdoc(part)).split())} | {', '.join(listed)} |\n"
        )
    return text


def key_reference() -> str:
    tables = {
        "Reward terms": REWARD_TERMS,
        "Observation terms": OBSERVATION_TERMS,
        "Drivers": DRIVERS,
    }
    return _HEADER + _section(Scenario, "") + "".join(_parts(*item) for item in tables.items())


def _loosen(node: Any) -> None:
    """Editors parse YAML 1.1 or 1.2, so `1e6` or `1_000` may reach them as text."""
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        _loosen(child)
    if isinstance(node, dict) and node.get("type") in ("number", "integer"):
        node |= {"type": [node["type"], "string"], "pattern": r"^[-+]?[\d_.]+([eE][-+]?\d+)?$"}
    elif isinstance(node, dict) and node.get("type") == "object":
        node["type"] = ["object", "null"]  # an empty section


def json_schema() -> str:
    """The models describe a resolved scenario. A file may also layer, and leave things out."""
    schema = Scenario.model_json_schema()
    models, text = schema["$defs"], {"type": "string"}
    layering = {"preset": text, "overrides": {"type": "object"}}
    del schema["required"], models["Agent"]["required"]
    schema["properties"] |= {
        "includes": {"type": ["array", "string", "null"], "items": text},
        "overrides": layering["overrides"],
        "resolved": {"type": "boolean"},
        "origin": {"type": "object"},
    }
    groups = schema["properties"]["agent_groups"]["patternProperties"]
    groups |= {name: {"anyOf": [group, {"type": "array"}]} for name, group in groups.items()}
    models["Vehicle"]["properties"] |= layering
    environment, agent = models["Environment"]["properties"], models["Agent"]["properties"]
    environment["render"] = {"type": "boolean", "description": "The same as rendering.enabled."}
    environment["map"]["oneOf"].append({"type": "array", "items": text})
    environment["vehicle_params"] = {"anyOf": [environment["vehicle_params"], text]}
    agent |= layering | {"vehicle_params": environment["vehicle_params"]}
    for key, folder, terms in (
        ("reward", "rewards", REWARD_TERMS),
        ("observation", "observations", OBSERVATION_TERMS),
    ):
        named = {name: {"description": inspect.getdoc(term)} for name, term in terms.items()}
        presets = {"preset": text | {"examples": paths.shipped(folder)}}
        agent[key] = {
            "type": ["object", "string", "null"],
            "properties": layering | presets | named,
        }
    _loosen(schema)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=1, ensure_ascii=False) + "\n"


def files() -> dict[Path, str]:
    return {
        ROOT / "docs" / "keys.md": key_reference(),
        ROOT / "zoo_configs" / "scenario.schema.json": json_schema(),
    }


if __name__ == "__main__":
    for path, contents in files().items():
        path.write_text(contents, encoding="utf-8")

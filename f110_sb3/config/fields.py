"""Value types shared by the scenario schema and the parameters of parts."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from f110_sb3 import limits

STRICT = ConfigDict(
    extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
)


class Section(BaseModel):
    """A mapping that refuses unknown keys."""

    model_config = STRICT | ConfigDict(frozen=True, defer_build=True)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"the range is reversed. Write [{pair[1]}, {pair[0]}]")
    return pair


def _as_range(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value, value)


ONE_OR_TWO = BeforeValidator(_as_range, json_schema_input_type=float | tuple[float, float])
"""A range may be written as one number."""
NUMERIC = BeforeValidator(_not_boolean)
ORDERED = AfterValidator(_ordered)

Number = Annotated[float, NUMERIC]
Positive = Annotated[float, Field(gt=0), NUMERIC]
NonNegative = Annotated[float, Field(ge=0), NUMERIC]
Share = Annotated[float, Field(ge=0, le=1), NUMERIC]
Count = Annotated[int, Field(ge=1, le=10**12), NUMERIC]
Whole = Annotated[int, Field(ge=0, le=10**12), NUMERIC]
Range = Annotated[tuple[Number, Number], ORDERED]
Negative = Annotated[float, Field(lt=0), NUMERIC]
Seed = Annotated[int, Field(ge=0, le=limits.SEED), NUMERIC]
Delay = Annotated[float, Field(ge=0, le=1), NUMERIC]
Pose = tuple[Number, Number, Number]

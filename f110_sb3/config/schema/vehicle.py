"""The keys of `vehicle_params`."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag, model_validator

from f110_sb3.config.fields import (
    NUMERIC,
    Delay,
    Negative,
    NonNegative,
    Number,
    Positive,
    Section,
)

Friction = Annotated[float, Field(gt=0, le=10), NUMERIC]
Size = Annotated[float, Field(ge=0.01, le=20), NUMERIC]
Acceleration = Annotated[Positive, Field(le=100)]
Tyre = Literal["linear", "pacejka"]
TyreStiffness = Annotated[Positive, Field(le=100)]
TyreShape = Annotated[Positive, Field(le=4)]
TyrePeak = Annotated[Positive, Field(le=10)]
TyreCurvature = Annotated[Number, Field(ge=-3, le=1)]

TYRE_KEYS: dict[Tyre, tuple[str, ...]] = {
    "linear": ("C_Sf", "C_Sr"),
    "pacejka": ("B_f", "C_f", "D_f", "E_f", "B_r", "C_r", "D_r", "E_r"),
}
"""The keys that only one tyre model reads."""


def _word_or_number(value: object) -> str:
    return "word" if isinstance(value, str) and value.isalpha() else "number"


VehicleValue = Annotated[
    Annotated[str, Tag("word")] | Annotated[Number, Tag("number")], Discriminator(_word_or_number)
]
"""One of a car's own `vehicle_params`. It is checked in full once merged with the others."""


class Vehicle(Section):
    mu: Friction = 1.0489
    """Tyre friction coefficient."""
    C_Sf: TyreStiffness = 4.718
    """Front cornering stiffness of linear tyres, 1/rad."""
    C_Sr: TyreStiffness = 5.4562
    """Rear cornering stiffness of linear tyres, 1/rad."""
    lf: Size = 0.15875
    """Centre of gravity to front axle, m."""
    lr: Size = 0.17145
    """Centre of gravity to rear axle, m."""
    h: Annotated[NonNegative, Field(le=5)] = 0.074
    """Height of the centre of gravity, m."""
    m: Positive = 3.74
    """Mass, kg."""
    I: Positive = 0.04712  # noqa: E741 - the name that F1TENTH files use
    """Yaw inertia, kg m²."""
    s_min: Annotated[Negative, Field(ge=-1.2)] = -0.4189
    """Full right lock, rad."""
    s_max: Annotated[Positive, Field(le=1.2)] = 0.4189
    """Full left lock, rad."""
    sv_min: Negative = -3.2
    """Fastest steering to the right, rad/s."""
    sv_max: Positive = 3.2
    """Fastest steering to the left, rad/s."""
    a_max: Acceleration = 9.51
    """Greatest acceleration and braking, m/s²."""
    v_switch: Positive = 7.319
    """Speed above which power limits acceleration, m/s."""
    v_min: Annotated[Negative, Field(ge=-100)] = -5.0
    """Fastest reverse, m/s. Also sets the braking gain."""
    v_max: Annotated[Positive, Field(le=100)] = 20.0
    """Top speed, m/s. Also sets the throttle gain."""
    length: Size = 0.58
    """Body length, m."""
    width: Size = 0.31
    """Body width, m."""
    steering_delay: Delay = 0.02
    """Time before a steering command takes effect, s."""
    steering_lag: Delay = 0.0
    """Time constant with which the wheels then follow the command, s."""
    tyre: Tyre = "linear"
    """`linear` tyres never lose grip. `pacejka` tyres saturate, by the eight keys below."""
    B_f: TyreStiffness = 4.7985
    """Front stiffness factor, 1/rad. The cornering stiffness is B times C times D."""
    C_f: TyreShape = 2.164
    """Front shape factor. The higher it is, the more grip is lost past the peak."""
    D_f: TyrePeak = 0.6502
    """Front peak force, as a share of `mu` times the axle's load."""
    E_f: TyreCurvature = 0.3732
    """Front curvature factor. The higher it is, the later the peak comes."""
    B_r: TyreStiffness = 20.0
    """Rear stiffness factor, 1/rad."""
    C_r: TyreShape = 1.5
    """Rear shape factor."""
    D_r: TyrePeak = 0.6184
    """Rear peak force, as a share of `mu` times the axle's load."""
    E_r: TyreCurvature = 0.0
    """Rear curvature factor."""

    @model_validator(mode="after")
    def _plausible_inertia(self) -> "Vehicle":
        if 0.01 * self.m * self.lf * self.lr > self.I:
            raise ValueError("I is too small for this mass and wheelbase. Its unit is kg m²")
        return self

"""The keys of `vehicle_params`."""

from typing import Annotated

from pydantic import Field, model_validator

from f110_sb3.config.fields import (
    NUMERIC,
    Delay,
    Negative,
    NonNegative,
    Positive,
    Section,
)

Friction = Annotated[float, Field(gt=0, le=10), NUMERIC]
Size = Annotated[float, Field(ge=0.01, le=20), NUMERIC]


class Vehicle(Section):
    mu: Friction = 1.0489
    """Tyre friction coefficient."""
    C_Sf: Annotated[Positive, Field(le=100)] = 4.718
    """Front cornering stiffness, 1/rad."""
    C_Sr: Annotated[Positive, Field(le=100)] = 5.4562
    """Rear cornering stiffness, 1/rad."""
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
    a_max: Annotated[Positive, Field(le=100)] = 9.51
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

    @model_validator(mode="after")
    def _plausible_inertia(self) -> "Vehicle":
        if 0.01 * self.m * self.lf * self.lr > self.I:
            raise ValueError("I is too small for this mass and wheelbase. Its unit is kg m²")
        return self

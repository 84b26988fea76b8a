"""The keys of one car's `faults`."""

from typing import Annotated

from pydantic import Field

from f110_sb3.config.fields import ONE_OR_TWO, ORDERED, Delay, NonNegative, Section, Share

_Metres = Annotated[NonNegative, Field(le=20)]
Delays = Annotated[tuple[Delay, Delay], ORDERED, ONE_OR_TWO]
Shares = Annotated[tuple[Share, Share], ORDERED, ONE_OR_TWO]
Lengths = Annotated[tuple[_Metres, _Metres], ORDERED, ONE_OR_TWO]
OFF = (0.0, 0.0)


class Faults(Section):
    """Each is a number, or a range from which every episode draws one. 0 turns a fault off."""

    scan_delay: Delays = OFF
    """Age of a scan when the driver gets it, s."""
    compute_time: Delays = OFF
    """Time from a decision until its command leaves, on top of `environment.latency`, s."""
    friction_patches: Shares = OFF
    """Share of the grip that is lost on patches 2 m wide, which cover a quarter of the floor."""
    dropout: Shares = OFF
    """Chance that a beam is lost and reads the full range, on top of `lidar_dropout`."""
    dropout_sectors: Shares = OFF
    """Share of the walls that returns no beam, in stretches of about 0.6 m."""
    inf_returns: Shares = OFF
    """Chance that a beam reads infinity."""
    nan_returns: Shares = OFF
    """Chance that a beam reads NaN."""
    zero_returns: Shares = OFF
    """Chance that a beam reads 0."""
    pose_noise: Lengths = OFF
    """Standard deviation of the position that the driver is given, m, and of its speed, m/s."""
    pose_drift: Lengths = OFF
    """Speed at which that position drifts away from the true one, m/s."""
    pose_jumps: Lengths = OFF
    """Distance by which it jumps away for a second, in one second out of five, m."""
    small_opponent: Lengths = OFF
    """Side of the square, at its centre, that is all that the lidar sees of another car, m."""

    def worst(self, *names: str) -> float:
        """The highest level that any of these faults can have."""
        return max(float(getattr(self, name)[1]) for name in names)

"""The keys of `controller`: how to call a controller that someone else wrote."""

from typing import Literal

from f110_sb3.config.fields import (
    Section,
)


class Controller(Section):
    on_error: Literal["truncate", "raise"] = "truncate"
    """When the controller fails: end that episode alone, or stop the command."""

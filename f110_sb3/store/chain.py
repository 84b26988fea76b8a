"""A stored format, and the chain of upgrades that brings its old versions up to date."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from f110_sb3.errors import UserError

Data = dict[str, Any]
Upgrade = Callable[[Data], Data]
"""From one version to the next. It reads no file, and leaves its argument as it was."""


@dataclass(frozen=True)
class Format:
    key: str
    """The key that holds the version."""
    upgrades: tuple[Upgrade, ...] = ()
    """The first takes version 1 to version 2."""

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def stamped(self, data: Mapping[str, Any]) -> Data:
        return {self.key: self.version} | dict(data)

    def upgrade(self, stored: Mapping[str, Any], source: object) -> Data:
        """``stored`` in today's version. ``source`` names it in errors."""
        data = dict(stored)
        found = data.get(self.key)
        if not isinstance(found, int | float):
            raise UserError(f"{source}: `{self.key}` must be its format version, not {found!r}")
        if found not in range(1, self.version + 1):
            raise UserError(
                f"{source} has format version {found!r}, and this release reads up to version "
                f"{self.version}. Upgrade f110-sb3 to open it."
            )
        for version in range(int(data[self.key]), self.version):
            try:
                data = self.upgrades[version - 1](data) | {self.key: version + 1}
            except UserError as error:
                raise UserError(f"{source}: {error}") from error
        return data

"""``convert``: translate a scenario of F110_MARL into one of ours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from f110_sb3.api.options import PathLike, Text, verb
from f110_sb3.config.command_line import command_line
from f110_sb3.errors import UserError


@dataclass(frozen=True)
class ConvertedScenario:
    path: Path
    account: list[str]
    """Lines that say what is different, and which keys were not carried over."""


def _show(result: ConvertedScenario) -> None:
    print(*result.account, sep="\n")
    check = command_line("check", result.path)
    print(f"\nWrote {result.path}, with this account at its top. Next: {check}")


@verb(_show)
def convert(
    scenario: Annotated[PathLike, Text("SCENARIO", positional=True)],
    *,
    out: Annotated[PathLike, Text("FILE")],
    checkout: Annotated[PathLike | None, Text("DIR")] = None,
) -> ConvertedScenario:
    """Translate a scenario of F110_MARL into one of ours.

    Args:
        scenario: An F110_MARL scenario file.
        out: The file to write. A different file of that name is never overwritten.
        checkout: F110_MARL's folder, for its maps and its FTG. By default, the one that holds the
            scenario.
    """
    from f110_sb3.conversion import scenario as converting
    from f110_sb3.store.files import write_text

    path = Path(out)
    root = None if checkout is None else Path(checkout)
    conversion = converting.convert(Path(scenario), path, root)
    text = conversion.text()
    if path.exists() and path.read_bytes() != text.encode():
        raise UserError(f"{path} exists, and convert overwrites nothing. Choose another --out.")
    write_text(path, text)
    return ConvertedScenario(path, conversion.account())

"""Reading a user's text file, however their editor saved it, and writing their text out again."""

import json
import re
from pathlib import Path

from f110_sb3.errors import UserError

UNREADABLE = "\N{REPLACEMENT CHARACTER}"
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise UserError(f"{path}: expected a file")
        if path.stat().st_size > limit:
            raise UserError(f"{path}: {path.stat().st_size:,} bytes is over the limit of {limit:,}")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from error


def read_text(path: Path, limit: int) -> str:
    """The file's text, with ``\\n`` line ends and ordinary spaces.

    It is UTF-8, UTF-16 or UTF-32. Any other byte, as in a comment, becomes ``UNREADABLE``.
    """
    data = read_bytes(path, limit)
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise UserError(f"{path}: this is not a text file. Save it as UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", text.rstrip("\x1a")).replace("\u00a0", " ")


def spreadsheet_text(text: str) -> str:
    """``text`` as a field of a CSV file that no spreadsheet takes for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text

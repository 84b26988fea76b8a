"""Reading a user's text file, however their editor saved it."""

import codecs
import re
from pathlib import Path

from f110_sb3.errors import UserError

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise UserError(f"{path}: expected a file")
        if path.stat().st_size > limit:
            raise UserError(f"{path}: {path.stat().st_size:,} bytes is over the limit of {limit:,}")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from error


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"


def read_text(path: Path, limit: int) -> str:
    """The file's text, with ``\\n`` line ends and ordinary spaces."""
    data = read_bytes(path, limit)
    encoding = _encoding(data)
    if encoding == "utf-8":
        # A comment in a legacy code page, such as a degree sign, cannot change a value.
        data = re.sub(rb"(?m)(^|[ \t])#[^\r\n]*", _repair_comment, data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}:{line}: this is not {encoding.upper()} text. Save the file as UTF-8."
        ) from error
    if "\0" in text:
        raise UserError(f"{path}: this is a binary file, not text")
    return re.sub(r"\r+\n|\r", "\n", text.rstrip("\x1a")).replace("\u00a0", " ")


def _repair_comment(match: re.Match[bytes]) -> bytes:
    comment = match.group()
    quoted = b'"' in comment or b"'" in comment  # the '#' may be inside a quoted value
    return comment if quoted and match.group(1) else comment.decode(errors="replace").encode()

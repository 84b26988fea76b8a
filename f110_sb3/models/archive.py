"""Reading the members of a model zip, with a plain error for every kind of damage."""

import io
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from f110_sb3 import limits
from f110_sb3.errors import UserError


@contextmanager
def reading(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip, turning every kind of damage found while it is open into one plain error."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path}: its weights hold more than tensors, so it is not opened"
        ) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{path} is not a whole SB3 model zip: it is truncated, damaged or another kind of "
            f"file ({str(error)[:120]}). Copy it again, or use a checkpoint of its run."
        ) from error


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > limits.ZIP_MEMBER_BYTES:
        raise UserError(f"{archive.filename}: {name} is over {limits.ZIP_MEMBER_BYTES:,} bytes")
    return archive.read(name)


def read_tensors(archive: zipfile.ZipFile, name: str) -> Any:
    return torch.load(io.BytesIO(read_member(archive, f"{name}.pth")), "cpu", weights_only=True)

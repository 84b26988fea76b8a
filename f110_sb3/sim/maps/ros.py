"""ROS map_server files: the YAML, and which of the image's pixels are free."""

import difflib
import io
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, model_validator

from f110_sb3 import limits
from f110_sb3.config.fields import Number, Pose, Share
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.config.yaml_io import Document, Key, read_document
from f110_sb3.errors import UserError, warn

_IMAGE_SUFFIXES = (".png", ".pgm", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff", ".ppm", ".pbm")
_STRIP_ROWS = 256
UNMAPPED_GREY = 205


class _Tolerant(BaseModel):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=False, coerce_numbers_to_str=True)


class FinishLine(_Tolerant):
    start: tuple[Number, Number]
    end: tuple[Number, Number]


class NamedPose(_Tolerant):
    name: str
    pose: Pose


class Annotations(_Tolerant):
    finish_line: FinishLine | None = None
    spawn_points: list[NamedPose] = []
    start: str | None = None
    """The spawn point where the spawn rule applies. Without it, anywhere on the centerline."""


class MapFile(Annotations):
    image: str
    resolution: Annotated[Number, Field(ge=1e-3, le=2)]
    origin: Pose
    negate: bool = False
    occupied_thresh: Share = 0.65
    free_thresh: Share = 0.196
    mode: Literal["trinary", "scale", "raw"] = "trinary"
    start_poses: list[Pose] = []

    @model_validator(mode="before")
    @classmethod
    def _lift_annotations(cls, data: Any) -> Any:
        notes = data.get("annotations")
        return data | notes if isinstance(notes, dict) else data

    @model_validator(mode="after")
    def _consistent(self) -> "MapFile":
        if self.free_thresh > self.occupied_thresh:
            raise ValueError("free_thresh is above occupied_thresh. Swap them")
        if self.start is not None and self.start not in self.spawns:
            raise ValueError(f"start: there is no spawn point '{self.start}'")
        return self

    @property
    def spawns(self) -> dict[str, Pose]:
        named = {point.name: point.pose for point in self.spawn_points}
        return named | {f"start_{i}": pose for i, pose in enumerate(self.start_poses)}


def _warn_of_near_misses(path: Path, document: Document) -> None:
    """Other tools' keys are tolerated, but one that is nearly ours was probably meant to be."""
    sections: dict[Key, tuple[dict[str, Any], list[str]]] = {}
    sections[()] = (document.data, [*MapFile.model_fields, "annotations"])
    notes = document.data.get("annotations")
    if isinstance(notes, dict):
        sections["annotations",] = (notes, list(Annotations.model_fields))
    elif notes:
        warn(f"{path}: annotations is ignored, because it does not hold 'key: value' lines")
    for section, (data, known) in sections.items():
        for key in (key for key in data if key not in known):
            near = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8)
            near += [name for name in known if name.startswith(f"{key.lower()}_")]
            if near:
                line = document.lines.get((*section, key), 1)
                warn(f"{path}:{line}: the key '{key}' is ignored. Did you mean '{near[0]}'?")


def read_map_file(path: Path, options: MapOptions) -> MapFile:
    document = read_document(path)
    problems = Problems(lambda key: f"{path}:{document.lines.get(key[:1], 1)}")
    problems.messages += document.problems
    replaced = options.model_dump(include={"negate", "occupied_thresh", "free_thresh"})
    for key in document.data:
        # Extra keys are tolerated, but one that is ours in another case would be a silent misread.
        if (
            key not in MapFile.model_fields
            and key.lower().replace("-", "_") in MapFile.model_fields
        ):
            problems.unknown((key,), MapFile.model_fields)
    meta = problems.validate(
        MapFile, document.data | {key: v for key, v in replaced.items() if v is not None}
    )
    problems.raise_any()
    assert meta is not None
    _warn_of_near_misses(path, document)
    return meta


def find_image(path: Path, meta: MapFile) -> Path:
    named = path.parent / meta.image.replace("\\", "/")
    if named.is_file():
        return named
    for suffix in _IMAGE_SUFFIXES:
        if path.with_suffix(suffix).is_file():
            warn(f"{path}: image '{meta.image}' is missing; using {path.stem}{suffix}")
            return path.with_suffix(suffix)
    raise UserError(f"{path}: image: '{meta.image}' not found. It is relative to the YAML file.")


def _open(data: bytes, path: Path) -> Image.Image:
    too_large = UserError(f"{path}: the image is over the limit of {limits.IMAGE_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data))
        if image.width * image.height <= limits.IMAGE_PIXELS:
            image.load()
            return image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"{path}: not a whole image that Pillow can read ({error})") from error
    raise too_large


def _grey_and_opaque(strip: Image.Image) -> tuple[NDArray, NDArray | bool]:
    """Brightness from 0 to 255, the plain mean of the colour channels."""
    if strip.mode.startswith("I"):
        return np.asarray(strip) / 257.0, True
    if strip.mode in ("1", "L") and not strip.has_transparency_data:
        return np.asarray(strip.convert("L")), True
    red, green, blue, alpha = np.moveaxis(np.asarray(strip.convert("RGBA")), 2, 0)
    return (red.astype(np.uint16) + green + blue) / 3.0, alpha == 255


def _is_free(grey: NDArray, meta: MapFile, rule: str) -> NDArray:
    if rule == "f1tenth":
        return grey > 128
    if meta.mode == "raw":  # the value is a percentage, and anything above 100 is unknown
        return (255.0 - grey if meta.negate else grey) / 100.0 < meta.free_thresh
    return (grey if meta.negate else 255.0 - grey) / 255.0 < meta.free_thresh


def read_pixels(data: bytes, path: Path, meta: MapFile, rule: str) -> tuple[NDArray, NDArray]:
    """Which pixels are free, and which of those are SLAM's "unmapped" grey. Row 0 is the bottom."""
    image = _open(data, path)
    if max(image.size) * meta.resolution > limits.MAP_METRES:
        raise UserError(
            f"{path}: at resolution {meta.resolution} the map is over the limit of "
            f"{limits.MAP_METRES} m a side. The unit is metres per pixel."
        )
    free = np.empty((image.height, image.width), bool)
    unmapped = np.empty_like(free)
    for top in range(0, image.height, _STRIP_ROWS):  # in strips, to bound memory
        rows = slice(top, min(top + _STRIP_ROWS, image.height))
        grey, opaque = _grey_and_opaque(image.crop((0, top, image.width, rows.stop)))
        free[rows] = _is_free(grey, meta, rule) & opaque
        unmapped[rows] = free[rows] & (grey == UNMAPPED_GREY)
    return free[::-1], unmapped[::-1]

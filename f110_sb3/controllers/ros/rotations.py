"""The functions of ``tf_transformations`` that nodes use. A quaternion is (x, y, z, w)."""

from __future__ import annotations

import math
from typing import Sequence, Union

import numpy as np

from f110_sb3.controllers.ros.refusal import NotCovered

Numbers = Union[Sequence[float], np.ndarray]


def _require_usual(axes: str) -> None:
    if axes != "sxyz":
        raise NotCovered(f"Euler angles about the axes '{axes}'")


def quaternion_multiply(first: Numbers, second: Numbers) -> np.ndarray:
    a = np.asarray(first, float)
    b = np.asarray(second, float)
    vector = a[3] * b[:3] + b[3] * a[:3] + np.cross(a[:3], b[:3])
    return np.append(vector, a[3] * b[3] - a[:3] @ b[:3])


def quaternion_conjugate(quaternion: Numbers) -> np.ndarray:
    return np.asarray(quaternion, float) * (-1, -1, -1, 1)


def quaternion_inverse(quaternion: Numbers) -> np.ndarray:
    return quaternion_conjugate(quaternion) / np.dot(quaternion, quaternion)


def quaternion_from_euler(ai: float, aj: float, ak: float, axes: str = "sxyz") -> list[float]:
    _require_usual(axes)
    sin_roll, sin_pitch, sin_yaw = (math.sin(angle / 2) for angle in (ai, aj, ak))
    cos_roll, cos_pitch, cos_yaw = (math.cos(angle / 2) for angle in (ai, aj, ak))
    return [
        sin_roll * cos_pitch * cos_yaw - cos_roll * sin_pitch * sin_yaw,
        cos_roll * sin_pitch * cos_yaw + sin_roll * cos_pitch * sin_yaw,
        cos_roll * cos_pitch * sin_yaw - sin_roll * sin_pitch * cos_yaw,
        cos_roll * cos_pitch * cos_yaw + sin_roll * sin_pitch * sin_yaw,
    ]


def euler_from_quaternion(quaternion: Numbers, axes: str = "sxyz") -> tuple[float, float, float]:
    _require_usual(axes)
    x, y, z, w = quaternion
    square = (x * x + y * y + z * z + w * w) or 1.0
    roll = math.atan2(2 * (w * x + y * z), square - 2 * (x * x + y * y))
    pitch = math.asin(min(max(2 * (w * y - z * x) / square, -1.0), 1.0))
    yaw = math.atan2(2 * (w * z + x * y), square - 2 * (y * y + z * z))
    return roll, pitch, yaw


def quaternion_matrix(quaternion: Numbers) -> np.ndarray:
    x, y, z, w = np.asarray(quaternion, float) / (np.linalg.norm(quaternion) or 1.0)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * w * cross + 2 * cross @ cross
    return matrix


def euler_from_matrix(matrix: np.ndarray, axes: str = "sxyz") -> tuple[float, float, float]:
    _require_usual(axes)
    roll = math.atan2(matrix[2][1], matrix[2][2])
    pitch = math.atan2(-matrix[2][0], math.hypot(matrix[0][0], matrix[1][0]))
    return roll, pitch, math.atan2(matrix[1][0], matrix[0][0])


def quaternion_from_matrix(matrix: np.ndarray) -> list[float]:
    return quaternion_from_euler(*euler_from_matrix(matrix))


def euler_matrix(ai: float, aj: float, ak: float, axes: str = "sxyz") -> np.ndarray:
    return quaternion_matrix(quaternion_from_euler(ai, aj, ak, axes))


def translation_matrix(direction: Numbers) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, 3] = direction[:3]
    return matrix


def translation_from_matrix(matrix: np.ndarray) -> np.ndarray:
    return np.array(matrix)[:3, 3]


def concatenate_matrices(*matrices: np.ndarray) -> np.ndarray:
    return np.linalg.multi_dot([np.eye(4), np.eye(4), *matrices])


def inverse_matrix(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.inv(matrix)

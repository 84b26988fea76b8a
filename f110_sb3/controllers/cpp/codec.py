"""Messages and other values as bytes, in the form that ``include/stand_in/wire.hpp`` defines."""

from __future__ import annotations

import array
import functools
import itertools
import operator
import struct
from typing import Any, Callable, Iterator, NamedTuple, Tuple, cast

import numpy as np

from f110_sb3.controllers.ros.messages import Message

NUMBERS = {
    "bool": ("?", "bool"),
    "byte": ("B", "uint8_t"),
    "char": ("B", "uint8_t"),
    "float32": ("f", "float"),
    "float64": ("d", "double"),
    "int8": ("b", "int8_t"),
    "int16": ("h", "int16_t"),
    "int32": ("i", "int32_t"),
    "int64": ("q", "int64_t"),
    "uint8": ("B", "uint8_t"),
    "uint16": ("H", "uint16_t"),
    "uint32": ("I", "uint32_t"),
    "uint64": ("Q", "uint64_t"),
}
"""The ``struct`` code and the C++ type of each type of number in a .msg file."""
LENGTH = struct.Struct("=I")
INTEGER = struct.Struct("=q")

Encoder = Callable[[Any], bytes]
Decoder = Callable[[bytes, int], Tuple[Any, int]]
"""Takes the bytes and a position in them. Returns the value and the position after it."""


class Field(NamedTuple):
    name: str
    item: Any
    """A message class, ``string``, or a key of ``NUMBERS``."""
    is_list: bool
    fixed_length: int
    """0 unless it is a list of fixed length."""

    @property
    def code(self) -> str | None:
        return NUMBERS[self.item][0] if self.item in NUMBERS else None

    @property
    def is_number(self) -> bool:
        return not self.is_list and self.item in NUMBERS


def fields_of(kind: Any) -> Iterator[Field]:
    for name, (shape, detail) in kind.DEFINITION[1]:
        is_list = shape.name in ("ARRAY", "SEQUENCE")
        (_, item), length = detail if is_list else ((shape, detail), 0)
        item = kind.NESTED.get(name) or item[0].replace("wstring", "string")
        yield Field(name, item, is_list, length if shape.name == "ARRAY" else 0)


def encode(value: Any) -> bytes:
    """An answer to a request. The C++ side knows which type to expect."""
    if isinstance(value, Message):
        return encoder(cast(Any, type(value)))(value)
    if value is None:
        return b""
    if isinstance(value, bool):
        return bytes([value])
    if isinstance(value, int):
        return INTEGER.pack(value)
    if isinstance(value, str):
        return _encode_text(value)
    if isinstance(value, list):
        return LENGTH.pack(len(value)) + b"".join(map(encode, value))
    return b"".join(map(encode, value))  # the fields of a tuple


def _encode_text(text: str) -> bytes:
    data = text.encode("utf-8", "surrogateescape")
    return LENGTH.pack(len(data)) + data


def _leaves(kind: Any, prefix: str = "") -> Iterator[Field]:
    """The fields, with each single nested message replaced by its own, under dotted names."""
    for field in fields_of(kind):
        if field.is_list or isinstance(field.item, str):
            yield field._replace(name=prefix + field.name)
        else:
            yield from _leaves(field.item, f"{prefix}{field.name}.")


@functools.lru_cache(maxsize=None)
def encoder(kind: Any) -> Encoder:
    """Sensor messages are encoded at every step, so each run of numbers is packed in one call."""
    parts: list[Encoder] = []
    for is_number, run in itertools.groupby(_leaves(kind), lambda field: field.is_number):
        fields = list(run)
        parts += [_numbers_encoder(fields)] if is_number else map(_field_encoder, fields)
    return lambda message: b"".join([part(message) for part in parts])


def _struct_of(fields: list[Field]) -> struct.Struct:
    return struct.Struct("=" + "".join(str(field.code) for field in fields))


def _numbers_encoder(fields: list[Field]) -> Encoder:
    pack = _struct_of(fields).pack
    read = operator.attrgetter(*(field.name for field in fields))
    if len(fields) == 1:
        return lambda message: pack(read(message))
    return lambda message: pack(*read(message))


def _field_encoder(field: Field) -> Encoder:
    read = operator.attrgetter(field.name)
    code = field.code
    if not field.is_list:
        return lambda message: _encode_text(read(message))

    def encode_list(message: Any) -> bytes:
        items = read(message)
        if field.fixed_length and len(items) != field.fixed_length:
            raise ValueError(f"{field.name} takes {field.fixed_length} items, not {len(items)}")
        if code is None:
            data = b"".join(map(encode, items))
        elif getattr(items, "typecode", None) == code:
            data = items.tobytes()
        elif len(items) and isinstance(items[0], bytes):  # how rclpy holds a byte[]
            data = b"".join(items)
        else:
            data = np.asarray(items, code).tobytes()
        return data if field.fixed_length else LENGTH.pack(len(items)) + data

    return encode_list


def _decode_bytes(data: bytes, position: int) -> tuple[bytes, int]:
    start = position + LENGTH.size
    end = start + LENGTH.unpack_from(data, position)[0]
    return data[start:end], end


def _decode_text(data: bytes, position: int) -> tuple[str, int]:
    text, end = _decode_bytes(data, position)
    return text.decode("utf-8", "surrogateescape"), end


@functools.lru_cache(maxsize=None)
def decoder(kind: Any) -> Decoder:
    parts: list[tuple[list[str], struct.Struct | Decoder]] = []
    for is_number, run in itertools.groupby(fields_of(kind), lambda field: field.is_number):
        fields = list(run)
        if is_number:
            parts.append(([field.name for field in fields], _struct_of(fields)))
        else:
            parts += [([field.name], _field_decoder(field)) for field in fields]

    def decode(data: bytes, position: int) -> tuple[Any, int]:
        message: Any = object.__new__(kind)
        values = vars(message)
        for names, part in parts:
            if isinstance(part, struct.Struct):
                values.update(zip(names, part.unpack_from(data, position)))
                position += part.size
            else:
                values[names[0]], position = part(data, position)
        return message, position

    return decode


def _field_decoder(field: Field) -> Decoder:
    def item_decoder() -> Decoder:
        return _decode_text if field.item == "string" else decoder(field.item)

    def decode_list(data: bytes, position: int) -> tuple[Any, int]:
        length = field.fixed_length
        if not length:
            (length,) = LENGTH.unpack_from(data, position)
            position += LENGTH.size
        if field.code is not None:
            numbers = np.frombuffer(data, field.code, length, position)
            return _as_rclpy_holds(numbers, field), position + numbers.nbytes
        items = [None] * length
        decode_item = item_decoder()
        for index in range(length):
            items[index], position = decode_item(data, position)
        return items, position

    return decode_list if field.is_list else item_decoder()


def _as_rclpy_holds(numbers: np.ndarray, field: Field) -> Any:
    if field.item == "bool":
        return numbers.tolist()
    if field.item == "byte":
        return [bytes([number]) for number in numbers.tolist()]
    return numbers.copy() if field.fixed_length else array.array(str(field.code), numbers.tobytes())


def decode_requests(data: bytes, find: Callable[[str], Any]) -> Iterator[list[Any]]:
    """Each request of a packet: its method, then its arguments. ``find`` gives a message class."""
    position = 0
    while position < len(data):
        request, position = _decode_arguments(data, position + 1, data[position], find)
        yield request


def _decode_arguments(
    data: bytes, position: int, count: int, find: Callable[[str], Any]
) -> tuple[list[Any], int]:
    values: list[Any] = [None] * count
    for index in range(count):
        tag = chr(data[position])
        position += 1
        if tag == "s":
            values[index], position = _decode_text(data, position)
        elif tag == "i":
            (values[index],) = INTEGER.unpack_from(data, position)
            position += INTEGER.size
        elif tag == "b":
            values[index], position = _decode_bytes(data, position)
        elif tag == "?":
            values[index] = bool(data[position])
            position += 1
        elif tag == "l":
            (length,) = LENGTH.unpack_from(data, position)
            values[index], position = _decode_arguments(data, position + LENGTH.size, length, find)
        else:
            name, position = _decode_text(data, position)
            values[index], position = decoder(find(name))(data, position)
    return values, position

"""Messages as bytes, and back."""

from __future__ import annotations

from typing import TypeVar

from google.protobuf.message import Message

AnyMessage = TypeVar("AnyMessage", bound=Message)


def serialize_protobuf_struct(protobuf_struct: Message) -> bytes:
    return protobuf_struct.SerializeToString()


def deserialize_protobuf_struct(serialized_protobuf: bytes, struct_type: type[AnyMessage]) -> AnyMessage:
    return struct_type.FromString(serialized_protobuf)

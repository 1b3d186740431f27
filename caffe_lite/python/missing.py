"""The error for a name that a module lacks."""

from __future__ import annotations

from opcode import opmap
from types import FrameType


def missing_name(message: str, caller: FrameType) -> ImportError | AttributeError:
    """`from module import name` would replace an AttributeError's message, so it gets an ImportError."""
    importing = caller.f_code.co_code[caller.f_lasti] == opmap["IMPORT_FROM"]
    return ImportError(message) if importing else AttributeError(message)

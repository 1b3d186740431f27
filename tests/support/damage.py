"""Seeded ways to damage a file: blindly, word by word, or field by field so that it still parses."""

import re
import struct
from contextlib import suppress

INTEGERS = [0, 1, -1, 2, 3, 7, 9, 127, 255, 2**15, 2**16 - 1, 2**31 - 1, -(2**31), 2**32 + 1, 2**40, 2**62, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e30, float("inf"), float("nan")]
WORDS = [b"", b"{", b"}", b"[", b"]", b"(", b"'", b'"', b":", b"#", b"\\", b"\n", b"\xff", b"\0", b"nan", b"1e999"]


def _varint(value):
    value %= 2**64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def blindly(random, data):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 5])):
        # Headers are at the start, and among the bytes that aren't padding.
        places = [random.randrange(min(len(data), random.choice([64, len(data)])) + 1) for _ in range(30)]
        at = next((at for at in places if any(data[at : at + 4])), places[0])
        size, number, other = random.choice([1, 2, 4, 8, 30]), random.choice(INTEGERS), random.choice(places)
        start, end, replacement = random.choice(
            [
                (at, at + 1, bytes(byte ^ 1 << random.randrange(8) for byte in data[at : at + 1])),
                (at, at + 1, random.randbytes(1)),
                (at, at + size, random.randbytes(size)),
                (at, at + min(size, 8), struct.pack("<q", number)[:size]),
                (at, at + 1, _varint(number)),
                (at, at + size, data[other : other + size]),
                (at, at + size, b""),
                (at, at, data[other : other + size]),
                (at, len(data), b""),
            ]
        )
        data[start:end] = replacement
    return bytes(data)


def by_words(random, data):
    words = re.findall(rb"[\w.-]+|\W", data)
    for _ in range(random.choice([1, 1, 3])):
        at = random.choice([at for at, word in enumerate(words) if word.strip()])
        words[at] = random.choice([random.choice(WORDS), random.choice(words), b"%d" % random.choice(INTEGERS)])
    return b"".join(words)


def _fields(message):
    for field, value in message.ListFields():
        yield message, field.name, value
        for inner in ([value] if hasattr(value, "ListFields") else value) if field.message_type else ():
            yield from _fields(inner)


def by_fields(kind):
    """For a serialized message of this class."""

    def damage(random, data):
        message = kind.FromString(data)
        for _ in range(random.choice([1, 1, 2, 3])):
            if not (fields := list(_fields(message))):
                break
            owner, name, value = random.choice(fields)
            with suppress(ValueError):  # a value that the field cannot hold
                _change(random, owner, name, value, [each for _, _, each in fields])
        return message.SerializeToString()

    return damage


def _change(random, owner, name, value, others):
    def another(old):
        if isinstance(old, str | bytes):
            return random.choice([old[:-1], old * 2, *(each for each in others if type(each) is type(old))])
        return type(old)(random.choice([old + 1, old - 1, *(FLOATS if isinstance(old, float) else INTEGERS)]))

    if random.random() < 0.15 or hasattr(value, "ListFields"):
        owner.ClearField(name)
    elif isinstance(value, str | bytes | int | float):
        setattr(owner, name, another(value))
    elif (chance := random.random()) < 0.25:
        del value[random.randrange(len(value))]
    elif chance < 0.5 or hasattr(value[0], "ListFields"):
        value.append(random.choice(value))
    else:
        value[random.randrange(len(value))] = another(random.choice(value))

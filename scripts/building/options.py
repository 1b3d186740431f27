"""The build options: environment variables for setup.py, cache variables for CMake."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from building import BUILD

_SWITCH = dict.fromkeys(("on", "1", "true", "yes"), True) | dict.fromkeys(("off", "0", "false", "no"), False)
# By kind of GPU: its switch, its list of architectures, and their form.
_GPUS = {"cuda": ("USE_CUDA", "CUDA_ARCHS", r"sm_\d+"), "hip": ("USE_ROCM", "ROCM_ARCHS", r"gfx[0-9a-f]+")}


@dataclass(frozen=True)
class Options:
    build_type: str
    gpus: dict[str, list[str]]  # the architectures to compile ahead of time, by kind
    shared: bool
    sanitizer: str
    omitted: list[str]
    isas: list[str]  # empty for all

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> Options:
        """Exits with a message if a value is wrong. Other names are ignored, and an empty value is the default."""
        values = {name: given.get(name) or option["default"] for name, option in BUILD["options"].items()}
        build_type = (given.get("BUILD_TYPE") or "Release").capitalize()
        _check("BUILD_TYPE", [build_type], BUILD["types"])
        _check("SANITIZE", [values["SANITIZE"]] if values["SANITIZE"] else [], BUILD["sanitizers"])
        _check("INSTRUCTION_SETS", _words(values["INSTRUCTION_SETS"]), BUILD["isas"])
        return cls(
            build_type,
            {
                kind: _architectures(listed, values[listed], form)
                for kind, (switch, listed, form) in _GPUS.items()
                if _is_on(switch, values[switch])
            },
            _is_on("BUILD_SHARED_LIBS", values["BUILD_SHARED_LIBS"]),
            values["SANITIZE"],
            _omitted(_words(values["OMIT_FAMILIES"])),
            _words(values["INSTRUCTION_SETS"]),
        )

    def omitted_extensions(self) -> list[str]:
        """Their names in caffe_lite/_ext/ops."""
        families = BUILD["optional_families"]
        return [name for family in self.omitted for name in (family, *families[family].get("extensions", ()))]


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\s,;]+", text)))


def _check(option: str, words: list[str], choices: Collection[str]) -> None:
    for word in words:
        if word not in choices:
            raise SystemExit(f"error: {option} cannot be {word!r}; the choices are {', '.join(choices)}")


def _is_on(option: str, text: str) -> bool:
    _check(option, [text.lower()], _SWITCH)
    return _SWITCH[text.lower()]


def _architectures(option: str, text: str, form: str) -> list[str]:
    words = _words(text)
    if not words or not all(re.fullmatch(form, word) for word in words):
        raise SystemExit(f"error: {option} cannot be {text!r}; it is a list like {BUILD['options'][option]['default']}")
    return words


def _omitted(words: list[str]) -> list[str]:
    families = BUILD["optional_families"]
    _check("OMIT_FAMILIES", words, [*families, "optional"])
    omitted = sorted(families if "optional" in words else words)
    for family in sorted(families.keys() - omitted):
        for needed in set(families[family].get("needs", ())).intersection(omitted):
            raise SystemExit(f"error: OMIT_FAMILIES has {needed}, which {family} needs; omit both or neither")
    return omitted

"""What to compile, and with which flags, for some options, a compiler and a machine."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from platform import machine as native_machine
from typing import NamedTuple

from building import BUILD, files
from building.options import Options


class Unit(NamedTuple):
    """C files of the kernel library that are compiled alike."""

    name: str
    sources: list[str]
    defines: list[str]
    flags: list[str]
    architectures: list[str]  # in a universal build, those that it is for; empty for all


def _family(machine: str) -> str | None:
    return next((family for family, names in BUILD["machines"].items() if re.fullmatch(names, machine.lower())), None)


def machine_of(platform: str, command: list[str]) -> str:
    """What a compiler's command builds for, under a Python of this `sysconfig.get_platform()`."""
    if architectures := [name for flag, name in pairwise(command) if flag == "-arch"]:
        return ";".join(dict.fromkeys(architectures))
    machine = platform.rsplit("-", 1)[-1]
    return native_machine() if machine.startswith("universal") else machine


@dataclass(frozen=True)
class Plan:
    options: Options
    compiler: str  # gnu, mingw or msvc
    machine: str  # several, separated by semicolons, for a universal build on macOS

    def __post_init__(self) -> None:
        if self.options.sanitizer and self.compiler != "gnu":
            raise SystemExit("error: SANITIZE is not available on Windows")
        unknown = [name for name in self.machine.split(";") if not _family(name)]
        if unknown and not self.options.isas:
            raise SystemExit(
                f"error: the machine {unknown[0]!r} is unknown, and so is which SIMD kernels it runs. Set "
                f"INSTRUCTION_SETS to some of {', '.join(BUILD['isas'])}; portable alone is many times slower"
            )
        for name in set(self.options.isas).difference(self.isas):
            raise SystemExit(f"error: INSTRUCTION_SETS has {name}, which {self.machine} does not run")

    @property
    def isas(self) -> list[str]:
        asked = self.options.isas or BUILD["isas"]
        return [name for name in BUILD["isas"] if name == "portable" or (name in asked and self._machines_with(name))]

    def _machines_with(self, isa: str) -> list[str]:
        """An unknown machine is taken to run what was asked for."""
        return [name for name in self.machine.split(";") if _family(name) in (BUILD["isas"][isa]["machine"], None)]

    def flags(self, *stages: str, more: list[str] | None = None) -> list[str]:
        """For "compile" or "link"; "kernels" and "simd" add to "compile"."""
        compiler = BUILD["compilers"][self.compiler]
        tables = BUILD["types"][self.options.build_type][compiler["dialect"]], compiler
        flags = [flag for stage in stages for table in tables for flag in table.get(stage, ())]
        return flags + (more or []) + BUILD["sanitizers"].get(self.options.sanitizer, [])

    def units(self) -> list[Unit]:
        """Some of the kernels' sources once, and the others once for each instruction set."""
        kernels, dialect = BUILD["kernels"], BUILD["compilers"][self.compiler]["dialect"]
        exported = ["-fvisibility=default"] if self.options.shared and dialect == "gnu" else []
        built = [f"CL_HAS_{name.upper()}" for name in self.isas]
        units = [Unit("once", files(kernels["once"]), built, self.flags("compile", "kernels", more=exported), [])]
        for name in self.isas:
            own = BUILD["isas"][name][dialect]
            # MinGW's GCC spills wide vectors with aligned moves to a stack that it hasn't aligned; "simd" mends that.
            flags = self.flags("compile", "kernels", *(["simd"] if own else []), more=own)
            architectures = self._machines_with(name) if ";" in self.machine and name != "portable" else []
            units.append(Unit(name, files(kernels["per_isa"]), [f"CL_ISA_{name.upper()}"], flags, architectures))
        return units

    def record(self, builder: str) -> str:
        """The text of caffe_lite/_build.py."""
        facts = {
            "BUILDER": builder,
            "BUILD_TYPE": self.options.build_type,
            "INSTRUCTION_SETS": self.isas,
            "SHARED_KERNELS": self.options.shared,
            "SANITIZE": self.options.sanitizer,
            "OMIT_FAMILIES": self.options.omitted,
            "GPU_ARCHITECTURES": self.options.gpus,
        }
        return '"""Written by the build."""\n\n' + "".join(f"{name} = {value!r}\n" for name, value in facts.items())


def extension_sources(options: Options) -> list[str]:
    omitted = {f"caffe_lite/_ext/ops/{name}.pyx" for name in options.omitted_extensions()}
    return [source for source in files(*BUILD["extensions"]) if source not in omitted]


def module_name(source: str) -> str:
    return ".".join(Path(source).with_suffix("").parts)

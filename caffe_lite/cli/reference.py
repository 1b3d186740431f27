"""The operators' schemas as Markdown, for `caffe-lite ops` and docs/operators.md."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Collection, Iterable

from caffe_lite.ops import REQUIRED, Operator
from caffe_lite.ops.execution.gpu_launches import has_binding
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.arguments import Argument

Schema = type[Operator]

_SHARED_FROM = 4  # a base class with this many arguments gets a section of its own
_KINDS = {"caffe2_pb2.NetDef": "net", "caffe2_pb2.Argument": "any", "str": "string", "bytes": "string"}
_INTRODUCTION = """\
# Operators

Generated from the operators' schemas by `scripts/generate_operator_docs.py`. `caffe-lite ops NAME` prints one entry.

Among inputs and outputs, `name?` may be left out, `name+` stands for one or more and `name*` for any number. Any
operator may write an output over one of its inputs. Arguments that aren't listed are ignored, as in Caffe2.

Each entry names its devices: GPU stands for CUDA and HIP. On a GPU, the other operators, and a dtype or a form that a
kernel lacks, [run on the CPU with copies](gpu.md#operators-without-a-kernel)."""


def names_by_family() -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for name, schema in registry.all_schemas().items():
        family = "custom" if name in registry.custom_names else schema.__module__.split(".")[2]
        families.setdefault(family, []).append(name)
    return dict(sorted(families.items()))


def _title(schema: Schema) -> str:
    return ", ".join(name for name, other in registry.all_schemas().items() if other is schema)


def _devices(schema: Schema) -> str:
    names = _title(schema).split(", ")
    bound = [name for name in names if has_binding(name, schema)]
    return "CPU" if not bound else "CPU, GPU" if bound == names else f"CPU, and GPU for {', '.join(bound)}"


def _link(text: str, heading: str) -> str:
    return f"[{text}](#{re.sub(r'[^a-z0-9_ -]', '', heading.lower()).replace(' ', '-')})"


def _literal(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str | bytes):
        return f'"{value.decode() if isinstance(value, bytes) else value}"'
    return f"{value:g}" if isinstance(value, float) else str(int(value) if isinstance(value, int) else value)


def _argument_list(arguments: Iterable[Argument]) -> str:
    lines = []
    for argument in arguments:
        item = argument.kind.removeprefix("tuple[").removesuffix(", ...]")
        facts = _KINDS.get(item, item) + "s" * (item != argument.kind)
        if argument.default is REQUIRED:
            facts += ", required"
        elif argument.default not in (None, ()):
            facts += f", default {_literal(argument.default)}"
        lines.append(f"- `{argument.name}` ({facts}): {argument.doc}")
    return "\n".join(lines)


def _declared(base: type) -> dict[str, Argument]:
    return {name: value for name, value in vars(base).items() if isinstance(value, Argument)}


def _long_bases(schema: Schema) -> list[type]:
    """The unregistered base classes from which it takes a long list of arguments, whole."""
    registered, own = set(registry.all_schemas().values()), schema.arguments().keys()
    bases = [base for base in schema.__mro__ if base not in registered]
    return [base for base in bases if len(_declared(base)) >= _SHARED_FROM and _declared(base).keys() <= own]


def _shared_title(base: type) -> str:
    words = re.findall("[A-Z]+[a-z0-9]*", base.__name__.removesuffix("Operator"))
    return f"{' '.join(words).capitalize()} arguments"


def entry(schema: Schema, shared: Collection[type] = ()) -> str:
    """One operator. The arguments of the base classes in `shared` are linked to, not repeated."""
    linked = [base for base in _long_bases(schema) if base in shared]
    elsewhere = {id(argument) for base in linked for argument in _declared(base).values()}
    links = [f"- The {_link(_shared_title(base).lower(), _shared_title(base))}." for base in linked]
    if shared and (plain := registry.find(getattr(schema, "float_type", ""))) and plain.arguments():
        elsewhere.update(map(id, plain.arguments().values()))
        links.append(f"- Those of {_link(_title(plain), _title(plain))}.")
    inputs, outputs = (", ".join(names.split()) for names in (schema.inputs, schema.outputs))
    own = _argument_list(argument for argument in schema.arguments().values() if id(argument) not in elsewhere)
    parts = [f"### {_title(schema)}", f"`({inputs}) -> ({outputs})` on {_devices(schema)}", inspect.getdoc(schema)]
    versions = [f"Version {version}: {note}" for version, note in sorted(schema.changes.items())]
    return "\n\n".join(filter(None, [*parts, "\n".join([own, *links]).strip(), *versions]))


def document() -> str:
    """The whole of docs/operators.md."""
    schemas, families = registry.all_schemas(), names_by_family()
    uses = Counter(base for schema in dict.fromkeys(schemas.values()) for base in _long_bases(schema))
    shared = [base for base, count in uses.items() if count > 1]
    rows = [
        f"| {family} | {', '.join(_link(name, _title(schemas[name])) for name in names)} |"
        for family, names in families.items()
    ]
    parts = [_INTRODUCTION, "\n".join(["| Family | Operators |", "|---|---|", *rows])]
    parts += ["## Shared arguments"] if shared else []
    for base in shared:
        parts += [
            f"### {_shared_title(base)}",
            inspect.cleandoc(base.__doc__ or ""),
            _argument_list(_declared(base).values()),
        ]
    for family, names in families.items():
        parts += [
            f"## Family: {family}",
            *(entry(schema, shared) for schema in dict.fromkeys(map(schemas.get, names)) if schema),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"

"""Adds If and While operators whose nets run in workspaces of their own.

`lexical_scope` names the blobs of the net around them. Whatever else a branch or a body writes is local to it.
The name scope applies to a condition that is given as a string, but not to those names.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python.net import Net
from caffe_lite.python.nets.dataflow import get_ssa, get_undefined_blobs
from caffe_lite.python.references import BlobName, BlobReference, scoped_names, text_of


def get_external_blob_names(net: Net, lexical_scope: Iterable[BlobName]) -> tuple[set[str], set[str]]:
    """The outer blobs that a net reads, and those that it writes. One that it reads before writing is outer too."""
    read = get_undefined_blobs(get_ssa(net)[0])
    outer = read.union(map(text_of, lexical_scope))
    return read, {name for operator in net.Proto().op for name in operator.output if name in outer}


def _references(names: Iterable[str]) -> list[BlobReference]:
    return [BlobReference(name) for name in dict.fromkeys(names)]


def _in_own_workspace(host: Net, role: str, body: Net, outer: Iterable[BlobName], **options: int) -> caffe2_pb2.NetDef:
    """A net of one Do, whose scope blob is made in the host."""
    read, written = map(sorted, get_external_blob_names(body, outer))
    scope = str(host.CreateScope([], host.NextScopedBlob(f"{host.Name()}/workspace_{role}")))
    places = {name: index for index, name in reversed(list(enumerate(read + written)))}
    arguments = {"net": body.Proto(), "inner_blobs": list(places), "outer_blobs_idx": list(places.values()), **options}
    do = make_operator("Do", [*read, scope], [*written, scope], arguments)
    return caffe2_pb2.NetDef(name=f"do_{body.Name()}", op=[do], external_input=do.input, external_output=do.output)


def _add(host: Net, kind: str, condition: BlobName, nets: Mapping[str, caffe2_pb2.NetDef]) -> None:
    read = [name for net in nets.values() for name in net.external_input]
    written = [name for net in nets.values() for name in net.external_output]
    getattr(host, kind)([condition, *_references(read)], _references(written), **nets)
    scopes = {net.external_output[-1] for net in nets.values()}
    results = [blob for blob in _references(written) if blob not in scopes]
    host.AddExternalOutput(*(blob for blob in results if not host.is_external_output(blob)))


def add_if_op(
    if_net: Net, cond_blob: BlobName, lexical_scope: Iterable[BlobName], then_net: Net, else_net: Net | None = None
) -> None:
    outer = list(lexical_scope)
    nets = {"then_net": _in_own_workspace(if_net, "if_then", then_net, outer)}
    if else_net is not None:
        nets["else_net"] = _in_own_workspace(if_net, "if_else", else_net, outer)
    _add(if_net, "If", cond_blob, nets)


def add_while_op(
    while_net: Net,
    cond_blob: BlobName,
    lexical_scope: Iterable[BlobName],
    loop_body_net: Net,
    condition_body_net: Net | None = None,
) -> None:
    """`condition_body_net` computes `cond_blob` before each iteration; without one, the body must."""
    (cond_blob,) = scoped_names(cond_blob)
    outer = [*lexical_scope, cond_blob]
    if condition_body_net is not None:
        if text_of(cond_blob) not in get_external_blob_names(condition_body_net, outer)[1]:
            raise AssertionError(f"net {condition_body_net.Name()!r} does not write the condition {str(cond_blob)!r}")
        while_net.Const(False, cond_blob)
    nets = {"loop_net": _in_own_workspace(while_net, "loop_body", loop_body_net, outer, copy_external_blobs=1)}
    if condition_body_net is not None:
        nets["cond_net"] = _in_own_workspace(while_net, "loop_cond", condition_body_net, outer, reuse_workspace=1)
    _add(while_net, "While", cond_blob, nets)

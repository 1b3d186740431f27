"""Turns the net of one time step into a RecurrentNetwork operator."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_argument, make_operator
from caffe_lite.python import workspace
from caffe_lite.python.net import Net
from caffe_lite.python.nets import dataflow
from caffe_lite.python.nets.gradients import differentiate
from caffe_lite.python.references import BlobName, BlobReference, text_of

Pairs = Iterable[tuple[BlobName, BlobName]]


def recurrent_net(
    net: Net,
    cell_net: Net,
    inputs: Pairs,
    initial_cell_inputs: Pairs,
    links: Mapping[Any, BlobName],
    timestep: BlobName | None = None,
    scope: str | None = None,
    outputs_with_grads: Iterable[int] = (0,),
    recompute_blobs_on_backward: Iterable[BlobName] | None = None,
    forward_only: bool = False,
) -> tuple[BlobReference, ...]:
    """Adds a RecurrentNetwork to `net`, and gives two blobs for each state: all its time steps, and its last one.

    `inputs` holds one pair: a blob of `cell_net`, and the sequence [T, N, D] whose time steps it takes. Each of
    `initial_cell_inputs` pairs a blob of `cell_net` with its first value, and `links` maps it to the blob that has its
    next value. `timestep` is the blob of `cell_net` that counts the time steps. `cell_net`'s other inputs come from
    `net`, and get gradients. The blobs in `recompute_blobs_on_backward` are computed again, not kept, for the gradient.
    """
    sequences = [(text_of(inner), text_of(outer)) for inner, outer in inputs]
    if len(sequences) != 1:
        raise AssertionError(f"a recurrent net takes one sequence, not {len(sequences)}")
    ((input_t, sequence),) = sequences
    initials = {text_of(inner): text_of(outer) for inner, outer in initial_cell_inputs}
    successors = {text_of(before): text_of(after) for before, after in links.items()}
    if initials.keys() != successors.keys():
        raise ValueError(f"each state needs an initial value and a link, unlike {sorted(initials.keys() ^ successors)}")
    prefix = f"{net.Name()}/recurrent" if scope is None else scope
    clock = "timestep" if timestep is None else text_of(timestep)
    step = caffe2_pb2.NetDef(type="simple")
    step.MergeFrom(cell_net.Proto())
    made = {name for operator in step.op for name in operator.output} - {input_t, *initials}
    if len(made.intersection(successors.values())) < len(successors):
        raise ValueError("each state's next value must be a blob of its own that the cell net makes; add a Copy")
    free = dict.fromkeys([*step.external_input, *dataflow.free_ends(step)[0]])
    linked_inputs = {input_t, clock, *initials}
    references = [name for name in free if name not in linked_inputs]
    states = [f"{prefix}/{before}_states" for before in initials]
    pairs = [(before, successors[before]) for before in initials]
    outputs = [f"{after}_{which}" for _, after in pairs for which in ("all", "last")]
    all_inputs = [sequence, *initials.values(), *references]
    arguments: dict[str, object] = {
        "alias_src": _twice(states),
        "alias_dst": outputs,
        "alias_offset": [1, -1] * len(states),
        "recurrent_states": states,
        "initial_recurrent_state_ids": list(range(1, 1 + len(states))),
        "link_internal": [*(name for pair in pairs for name in pair), input_t],
        "link_external": [*_twice(states), sequence],
        "link_offset": [*[0, 1] * len(states), 0],
        "enable_rnn_executor": 1,
        "step_net": step,
        "timestep": clock,
    }
    if not forward_only:
        recomputed = list(map(text_of, recompute_blobs_on_backward or ()))
        backward, gradients = _backward_step(step, pairs, input_t, references, set(recomputed))
        learnt = [name for name in references if name in gradients]
        linked = [name for before, after in pairs for name in (f"{after}_grad", gradients[before])]
        arguments |= {
            "param": [at for at, name in enumerate(references, 1 + len(states)) if name in gradients],
            "backward_link_internal": [*linked, gradients[input_t]],
            "backward_link_external": [f"{name}_grad" for name in (*_twice(states), sequence)],
            "backward_link_offset": [*[1, 0] * len(states), 0],
            "outputs_with_grads": list(outputs_with_grads),
            "recompute_blobs_on_backward": recomputed,
            "param_grads": [gradients[name] for name in learnt],
            "backward_step_net": backward,
        }
    results = net.RecurrentNetwork(
        list(map(BlobReference, all_inputs)), [*map(BlobReference, outputs), f"{prefix}/step_workspaces"], **arguments
    )
    return tuple(results[:-1]) if states else ()


def _twice(names: Iterable[str]) -> list[str]:
    return [name for name in names for _ in range(2)]


def _backward_step(
    step: caffe2_pb2.NetDef,
    pairs: Sequence[tuple[str, str]],
    input_t: str,
    references: Sequence[str],
    recomputed: set[str],
) -> tuple[caffe2_pb2.NetDef, dict[str, str]]:
    """The backward step net, and a dense gradient that it writes for each linked input and for each parameter.

    `step` gains a Copy wherever an operator overwrites what its own gradient needs.
    """
    seeds = {after: f"{after}_grad" for _, after in pairs}
    operators, found = differentiate(step.op, seeds, may_edit=True)
    unclaimed = {name for operator in operators for name in operator.output} - set(seeds.values())
    gradients: dict[str, str] = {}
    linked = dict.fromkeys([*(before for before, _ in pairs), input_t])
    for name in [*linked, *references]:
        gradient, own = found.get(BlobReference(name)), f"{name}_grad_of_step"
        if isinstance(gradient, GradientSlice):
            operators.append(make_operator("BatchGatherGradient", [name, *map(text_of, gradient)], [own], {"axis": 0}))
        elif gradient is None:
            if name not in linked:
                continue
            operators.append(make_operator("ConstantFill", [name], [own], {"value": 0.0}))
        elif text_of(gradient) in unclaimed:
            own = text_of(gradient)
            unclaimed.remove(own)
        else:  # Sum and the like hand one gradient to several inputs
            operators.append(make_operator("Copy", [text_of(gradient)], [own], {}))
        gradients[name] = own
    backward = caffe2_pb2.NetDef(name=f"{step.name}_backward", type="simple")
    for operator in step.op:
        if again := recomputed.intersection(operator.output):
            if again != set(operator.output):
                raise ValueError(f"to recompute {sorted(again)}, name all the outputs of its {operator.type}")
            backward.op.append(operator)
    backward.op.extend(operators)
    backward.external_input[:] = dataflow.free_ends(backward)[0]
    if step.HasField("device_option"):
        backward.device_option.CopyFrom(step.device_option)
    return backward, gradients


def set_rnn_executor_config(
    rnn_op: caffe2_pb2.OperatorDef, num_threads: int | None = None, max_cuda_streams: int | None = None
) -> None:
    """Records the settings for Caffe2. Here time steps run in order, and their operators share the one pool."""
    if rnn_op.type not in ("RecurrentNetwork", "RecurrentNetworkGradient"):
        raise AssertionError(f"{rnn_op.type} is not a recurrent network")
    settings = {"rnn_executor.num_threads": num_threads, "rnn_executor.max_cuda_streams": max_cuda_streams}
    rnn_op.arg.extend(make_argument(name, value) for name, value in settings.items() if value is not None)


def retrieve_step_blobs(net: Net, prefix: str = "rnn") -> list[bytes]:
    """Copies the step nets' blobs of the net's last run into the workspace, and gives their names."""
    names = []
    networks = [operator for operator in net.Proto().op if operator.type == "RecurrentNetwork"]
    for count, network in enumerate(networks, 1):
        listing = f"{prefix}_{count}"
        fetch = make_operator("RecurrentNetworkBlobFetcher", network.output[-1:], [listing], {"prefix": prefix})
        workspace.RunOperatorOnce(fetch)
        names += workspace.FetchBlob(BlobReference(listing)).tolist()
    return names

"""Hierarchical softmax: a word's probability is the product of a small softmax at each node on its path in a tree."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.memory import require_objects
from caffe_lite._ext.ops import loss as loops
from caffe_lite.ops import REQUIRED, Action, Kernel, Operator, OperatorError, Spec, arg, in_python, register, require
from caffe_lite.ops.execution.binding import Binding, FixedBinder, OperatorLocation, run_once
from caffe_lite.ops.schema.dtypes import BYTES, FLOAT32, INDICES, INT64, Array
from caffe_lite.proto.hsm_pb2 import HierarchyProto, NodeProto, TreeProto
from caffe_lite.proto.word_trees import assign_rows, branch_count

Message = TypeVar("Message", HierarchyProto, TreeProto)


def _parsed(kind: type[Message], serialized: bytes, name: str) -> Message:
    try:
        return kind.FromString(serialized)
    except DecodeError:
        raise OperatorError(f"argument {name!r} must be a serialized {kind.__name__}") from None


def _count_examples(x: Spec, w: Spec, b: Spec, rows: int) -> int:
    """Checks the inputs for a tree that uses so many rows. A vector is one example."""
    x.expect(FLOAT32, min_rank=1)
    w.expect(FLOAT32, min_rank=2)
    b.expect(FLOAT32, shape=w.shape[:1])
    depth = x.size_from(1) if x.rank > 1 else x.size
    require(depth == w.size_from(1), f"{x} has {depth} values in a row, but {w} takes {w.size_from(1)}")
    require(w.shape[0] >= rows, f"the tree uses {rows} rows, more than {w} has")
    return x.shape[0] if x.rank > 1 else 1


class Paths(NamedTuple):
    """As the kernels take them."""

    words: list[int]
    starts: Array
    turns: Array


class OnPaths(Operator):
    """What HSoftmax shares with its gradient."""

    parameters = (1, 2)
    hierarchy: bytes = arg(REQUIRED, "A serialized HierarchyProto, as `hsm_util.create_hierarchy` makes it.")

    @cached_property
    def paths(self) -> Paths:
        paths = _parsed(HierarchyProto, self.hierarchy, "hierarchy").paths
        listed = (item for path in paths for node in path.path_nodes for item in (node.index, node.length, node.target))
        turns = np.fromiter(listed, INT64).reshape(-1, 3)
        is_sound = turns.min(initial=0) >= 0 and np.all(turns[:, 2] < turns[:, 1])
        require(is_sound, "the hierarchy has a negative index, or a target that is not below its length")
        starts = np.cumsum([0, *(len(path.path_nodes) for path in paths)], dtype=INT64)
        return Paths([path.word_id for path in paths], starts, turns)

    @cached_property
    def rows(self) -> int:
        return int(self.paths.turns[:, :2].sum(axis=1).max(initial=0))

    def count_examples(self, x: Spec, w: Spec, b: Spec, labels: Spec) -> int:
        examples = _count_examples(x, w, b, self.rows)
        labels.expect(*INDICES)
        require(labels.size == examples, f"{labels} must have an item for each row of {x}")
        return examples


@register()
class HSoftmax(OnPaths):
    """Hierarchical softmax: minus the logarithm of the probability [N] of each row's label, a word of the hierarchy.

    Each node of the tree has a run of the rows of W [rows, D] and b [rows], which are an FC of X [N, D]. `saved` holds
    the logits and then the softmax of each node on each path, for the gradient.
    """

    inputs = "X W b labels"
    outputs = "loss saved"

    def infer(self, x: Spec, w: Spec, b: Spec, labels: Spec) -> tuple[Spec, Spec]:
        return Spec([self.count_examples(x, w, b, labels)]), Spec([None])

    def cpu(self, *_: Spec) -> Kernel:
        return loops.PathLoss(*self.paths)


class Branches(NamedTuple):
    """A tree as TreeSearch takes it, and the name of each branch, followed by an empty one."""

    nodes: Array
    children: Array
    names: Array


@register()
class HSoftmaxSearch(Operator):
    """The likeliest nodes and words [N, topN] of HSoftmax's tree for each row, and minus their log probabilities.

    A node has its name and a word its number, as a string. Where the search finds too few, the rest are "" and 0.
    """

    inputs = "X W b"
    outputs = "names losses"
    parameters = (1, 2)
    tree: bytes = arg(REQUIRED, "A serialized TreeProto whose offsets are set, as by `hsm_util.create_hierarchy`.")
    beam: float = arg(0.01, "A branch is taken only if it adds less than this to the loss.")
    top: int = arg(5, "How many to give for each row.", "topN")

    def check_arguments(self) -> None:
        require(self.top > 0, f"topN must be positive, not {self.top}")

    @cached_property
    def branches(self) -> Branches:
        queue, nodes, children = [_parsed(TreeProto, self.tree, "tree").root_node], [], []
        names: list[str | bytes] = []  # protobuf gives bytes for what isn't UTF-8
        for node in queue:  # which grows
            require(node.HasField("offset") and node.offset >= 0, "each node of the tree needs an offset of 0 or more")
            nodes.append((node.offset, branch_count(node), len(names)))
            children += [*range(len(queue), len(queue) + len(node.children)), *[-1] * len(node.word_ids)]
            names += [*(child.name for child in node.children), *map(str, node.word_ids)]
            queue += node.children
        encoded = [name if isinstance(name, bytes) else name.encode() for name in (*names, "")]
        return Branches(np.array(nodes, INT64), np.array(children, INT64), np.array(encoded, BYTES))

    def infer(self, x: Spec, w: Spec, b: Spec) -> tuple[Spec, Spec]:
        shape = _count_examples(x, w, b, int(self.branches.nodes[:, :2].sum(axis=1).max())), self.top
        return Spec(shape, BYTES), Spec(shape)

    def cpu(self, x: Spec, w: Spec, b: Spec) -> Action:
        (nodes, children, names), (_, losses) = self.branches, self.infer(x, w, b)
        binding = Binding(loops.TreeSearch(nodes, children, self.beam), [Spec(losses.shape, INT64), losses])
        binder = FixedBinder(binding, OperatorLocation(self.definition))

        def search(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            best, found = run_once(binder, [blob.get() for blob in inputs], 2)
            outputs[0].get_mutable_tensor().copy_from(names[best.numpy()])
            outputs[1].get_mutable_tensor().copy_from(found)

        return search


class _Subtree(int):
    """A count of labels, by which alone it is ordered, and the word or the two subtrees that have them."""

    content: int | tuple[_Subtree, _Subtree]

    @classmethod
    def of(cls, count: int, content: int | tuple[_Subtree, _Subtree]) -> _Subtree:
        made = cls(count)
        made.content = content
        return made


def _huffman_tree(counts: list[int]) -> TreeProto:
    heap: list[_Subtree] = []
    for word, count in enumerate(counts):
        heapq.heappush(heap, _Subtree.of(count, word))
    while len(heap) > 1:
        pair = heapq.heappop(heap), heapq.heappop(heap)
        heapq.heappush(heap, _Subtree.of(sum(pair), pair))
    tree, whole = TreeProto(), heap[0].content
    pending: list[tuple[NodeProto, Sequence[_Subtree]]] = [(tree.root_node, heap if isinstance(whole, int) else whole)]
    while pending:
        node, parts = pending.pop()
        for part in parts:
            if isinstance(part.content, int):
                node.word_ids.append(part.content)
            else:
                pending.append((node.children.add(), part.content))
    assign_rows(tree.root_node)
    return tree


@register()
class HuffmanTreeHierarchy(Operator):
    """The binary tree in which the commonest labels have the shortest paths, as a serialized TreeProto in a vector."""

    inputs = "labels"
    outputs = "tree"
    num_classes: int = arg(REQUIRED, "The labels are below this. Each such number is a word of the tree.")

    def check_arguments(self) -> None:
        require(0 < self.num_classes < 2**30, f"num_classes must be positive and below 2 ^ 30, not {self.num_classes}")

    def infer(self, labels: Spec) -> Spec:
        labels.expect(*INDICES, rank=1)
        return Spec([1], BYTES)

    def cpu(self, labels: Spec) -> Action:
        def build(given: Array) -> Array:
            is_sound = given.min(initial=0) >= 0 and given.max(initial=0) < self.num_classes
            require(is_sound, f"{labels} has a label that is out of range for {self.num_classes} classes")
            require_objects(8 * self.num_classes, "parts of the tree")
            counts = np.bincount(given, minlength=self.num_classes).tolist()
            return np.array([_huffman_tree(counts).SerializeToString()], BYTES)

        return in_python(build)

import numpy as np
from harness import Case, Refusal, assert_same, floats, i32, i64, run, run_all, strings

from caffe_lite.proto import hsm_pb2
from caffe_lite.python import hsm_util

LOW = hsm_util.create_node_with_nodes([hsm_util.create_node_with_words([7, 1], "pair")], "low")
LOW.word_ids.append(40)
TREE = hsm_pb2.TreeProto(root_node=hsm_util.create_node_with_nodes([LOW, hsm_util.create_node_with_words([2, 3, 4])]))
HIERARCHY = hsm_util.create_hierarchy(TREE).SerializeToString()
NODES = [slice(0, 2), slice(2, 4), slice(4, 6), slice(6, 9)]
# The rows on the way to each node and word.
ROUTES = {"low": [0], "node": [1], "pair": [0, 2], 40: [0, 3], 7: [0, 2, 4], 1: [0, 2, 5]}
ROUTES |= {2: [1, 6], 3: [1, 7], 4: [1, 8]}
X, W, B, WORDS = floats(6, 19), floats(10, 19), floats(10), i32([1, 40, 4, 1, 2, 7])


def surprises(x, w, b):
    logits = np.atleast_2d(x) @ w.T + b
    return logits, np.hstack([np.log(np.exp(logits[:, at]).sum(1, keepdims=True)) - logits[:, at] for at in NODES])


def path_losses(x, w, b, words):
    logits, steps = surprises(x, w, b)
    saved = [
        np.r_[logits[example, node], np.exp(-steps[example, node])]
        for example, word in enumerate(words)
        for node in NODES
        if any(node.start <= row < node.stop for row in ROUTES[word])
    ]
    return np.array([steps[example, ROUTES[word]].sum() for example, word in enumerate(words)]), np.concatenate(saved)


def search_case(beam, top):
    names, losses = [], []
    for steps in surprises(X.astype(float), W, B)[1]:
        found = sorted((steps[rows].sum(), str(name)) for name, rows in ROUTES.items() if steps[rows].max() < beam)
        found = (found + [(0.0, "")] * top)[:top]
        names.append([name.encode() for _, name in found])
        losses.append([loss for loss, _ in found])
    arguments = {"tree": TREE.SerializeToString(), "beam": beam, "topN": top}
    return Case("HSoftmaxSearch", [X, W, B], (strings(names), np.array(losses)), terms=0.1, **arguments)


def huffman_tree(*children, words=(), offset=0):
    return hsm_pb2.NodeProto(children=children, word_ids=words, offset=offset)


def huffman_case(labels, classes, root):
    wanted = strings([hsm_pb2.TreeProto(root_node=root).SerializeToString()])
    return Case("HuffmanTreeHierarchy", [i64(labels)], wanted, num_classes=classes)


STRAY = hsm_pb2.HierarchyProto(paths=[{"word_id": 1, "path_nodes": [{"index": 0, "length": 2, "target": 2}]}])

CASES = [
    Case("HSoftmax", [X, W, B, WORDS], path_losses, hierarchy=HIERARCHY),
    Case("HSoftmax", [X[0], W, B, WORDS[:1]], path_losses, hierarchy=HIERARCHY),
    Refusal("HSoftmax", [X, W, B, WORDS + 1], "word 41, at position 1, is not in", outputs=2, hierarchy=HIERARCHY),
    Refusal("HSoftmax", [X, W[:8], B[:8], WORDS], "uses 9 rows", outputs=2, hierarchy=HIERARCHY),
    Refusal("HSoftmax", [X, W, B, WORDS], "serialized HierarchyProto", outputs=2, hierarchy=b"\xff"),
    Refusal("HSoftmax", [X, W, B, WORDS], "not below its length", outputs=2, hierarchy=STRAY.SerializeToString()),
    Refusal("HSoftmaxGradient", [X, W, B, WORDS, B, floats(6)], "paths need 64", outputs=3, hierarchy=HIERARCHY),
    search_case(50.0, 3),
    search_case(1.5, 7),
    Refusal(
        "HSoftmaxSearch", [X, W, B], "offset", outputs=2, tree=hsm_pb2.TreeProto(root_node=LOW).SerializeToString()
    ),
    huffman_case(
        [1, 1, 2], 4, huffman_tree(huffman_tree(huffman_tree(words=[0, 3], offset=4), words=[2], offset=2), words=[1])
    ),
    huffman_case([0, 0], 1, huffman_tree(words=[0])),
    Refusal("HuffmanTreeHierarchy", [i64([3])], "out of range for 3 classes", num_classes=3),
]

test_case = run_all(CASES)


def test_the_words_of_a_huffman_tree_share_all_the_probability():
    labels = np.random.default_rng(0).geometric(0.1, 500) % 30
    tree = hsm_pb2.TreeProto.FromString(run("HuffmanTreeHierarchy", [labels], num_classes=30)[0][0])
    hierarchy = hsm_util.create_hierarchy(tree)
    depths, counts = {path.word_id: len(path.path_nodes) for path in hierarchy.paths}, np.bincount(labels, minlength=30)
    assert all(depths[a] <= depths[b] for a in range(30) for b in range(30) if counts[a] > counts[b])
    inputs = [np.tile(X[0], (30, 1)), floats(hierarchy.size, 19), floats(hierarchy.size), np.arange(30)]
    losses, _ = run("HSoftmax", inputs, 2, hierarchy=hierarchy.SerializeToString())
    assert_same(np.exp(-losses).sum(), 1.0)

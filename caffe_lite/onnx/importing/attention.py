"""Import rules for attention and rotary embedding, in the spellings that the compiler fuses.

Heads lie along axis 1, as in [batch, heads, tokens, depth]. A bias is added to the scores, and is -inf at hidden keys.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from caffe_lite.onnx.draft import Size, Term, need
from caffe_lite.onnx.importing.builder import NetDraft, imports
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, INT64

_SWAP_HEADS = (0, 2, 1, 3)  # with tokens


def split_heads(b: NetDraft, x: Term, count: Size) -> Term:
    """From [batch, tokens, heads * depth]. One of four dimensions is split already."""
    need(x.rank in (3, 4), f"its inputs must have 3 or 4 dimensions, not {x.rank}")
    if x.rank == 4:
        return x
    need(isinstance(count, Term) or count > 0, "it needs the number of heads")
    batch, tokens, width = b.sizes(x)
    return b.transpose(b.reshape(x, [batch, tokens, count, width // count]), _SWAP_HEADS)


def merge_heads(b: NetDraft, x: Term) -> Term:
    batch, heads, tokens, depth = b.sizes(x)
    return b.reshape(b.transpose(x, _SWAP_HEADS), [batch, tokens, heads * depth])


def _shared(b: NetDraft, x: Term, heads: Size) -> Term:
    """Repeats each head of keys or values for its group of queries."""
    if x.dims[1] == heads:
        return x
    batch, own, tokens, depth = b.sizes(x)
    copies = b.Expand(b.unsqueeze(x, [2]), b.vector([1, 1, heads // own, 1, 1]))
    return b.reshape(copies, [batch, heads, tokens, depth])


def scores_of(b: NetDraft, q: Term, k: Term, scale: float | None) -> Term:
    scores = b.BatchMatMul(q, _shared(b, k, b.size(q, 1)), trans_b=1)
    b.shaped(scores, [*b.sizes(q)[:3], b.size(k, 2)])
    if scale is not None:
        return scores * float(scale)
    depth = b.size(q, 3)
    return scores / (b.Sqrt(b.cast(depth, FLOAT32)) if isinstance(depth, Term) else math.sqrt(depth))


def capped(b: NetDraft, scores: Term, limit: float) -> Term:
    return b.Tanh(scores / limit) * limit if limit > 0 else scores


def weighted(b: NetDraft, weights: Term, v: Term) -> Term:
    y = b.BatchMatMul(weights, _shared(b, v, b.size(weights, 1)))
    return b.shaped(y, [*b.sizes(weights)[:3], b.size(v, 3)])


def bias_of(b: NetDraft, seen: Term, hidden: float = -math.inf) -> Term:
    return b.where(seen, 0, b.constant(hidden, FLOAT32))


def total(biases: Sequence[Term | None]) -> Term | None:
    given = [bias for bias in biases if bias]
    return functools.reduce(Term.__add__, given) if given else None


def window_bias(b: NetDraft, places: Term, keys: Size, before: int, after: int) -> Term | None:
    """Each query, at its place among the keys, sees so many on either side; a negative number means all."""
    columns, bounds = b.count_along(keys), []
    if before >= 0:
        bounds.append(b.GE(columns, places - before))
    if after >= 0:
        bounds.append(b.LE(columns, places + after if after else places))
    return bias_of(b, functools.reduce(b.And, bounds)) if bounds else None


def query_places(b: NetDraft, q: Term, first: Size) -> Term:
    """A column of the numbers from `first` on, one for each query."""
    rows = b.count_along(b.size(q, 2), 0, 2)
    return rows if first == 0 else rows + first


def per_sample(b: NetDraft, numbers: Term, q: Term) -> Term:
    """Shaped to broadcast against the scores."""
    return b.reshape(b.cast(numbers, INT64), [b.size(q, 0), 1, 1, 1])


def extended(b: NetDraft, past: Term | None, new: Term) -> Term:
    return b.Concat(past, new, axis=2) if past else new


def _given_bias(b: NetDraft, mask: Term, keys: Size) -> Term:
    """A mask that is too short hides the keys after it."""
    bias, length = bias_of(b, mask) if mask.dtype == BOOL else b.cast(mask, FLOAT32), b.size(mask, -1)
    hidden = b.constant(-math.inf, FLOAT32)
    (bias,) = b.choose(
        b.LT(b.vector([length]), b.vector([keys])),
        lambda: [b.PadTensor(bias, b.vector([0, keys - length]), hidden, axes=[-1])],
        lambda: [b.reshape(bias, [*b.sizes(bias)[:-1], keys])],
    )
    return bias


@imports("Attention")
def attention(
    b: NetDraft,
    q: Term,
    k: Term,
    v: Term,
    mask: Term | None = None,
    past_k: Term | None = None,
    past_v: Term | None = None,
    lengths: Term | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 1,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Term]:
    need(bool(past_k) == bool(past_v), "it needs both past_key and past_value, or neither")
    need(not (past_k and lengths), "it cannot take both past_key and nonpad_kv_seqlen")
    need(qk_matmul_output_mode in range(4), f"unsupported qk_matmul_output_mode {qk_matmul_output_mode}")
    is_merged, q = q.rank == 3, split_heads(b, q, q_num_heads)
    k = extended(b, past_k, split_heads(b, k, kv_num_heads))
    v = extended(b, past_v, split_heads(b, v, kv_num_heads))
    keys = b.size(k, 2)

    lengths = lengths and per_sample(b, lengths, q)
    first = lengths - b.size(q, 2) if lengths else b.size(past_k, 2) if past_k else 0
    window = window_bias(b, query_places(b, q, first), keys, left_window_size, 0 if is_causal else right_window_size)
    padding = lengths and bias_of(b, b.LT(b.count_along(keys), lengths))
    bias = total([mask and _given_bias(b, mask, keys), window, padding])

    raw = scores_of(b, q, k, scale)
    limited = capped(b, raw, softcap)
    biased = limited + bias if bias else limited
    weights = b.Softmax(biased, axis=3)
    y = weighted(b, weights, v)
    if bias and (mask or lengths or left_window_size >= 0):  # a query that sees no key gives zeros
        is_blind = b.EQ(b.ReduceMax(bias, axes=[-1]), -math.inf)
        y, weights = b.where(is_blind, 0, y), b.where(is_blind, 0, weights)
    return [merge_heads(b, y) if is_merged else y, k, v, (raw, limited, biased, weights)[qk_matmul_output_mode]]


def rows_of(b: NetDraft, table: Term, indices: Term) -> Term:
    """Any index out of range is refused, a negative one too."""
    y = b.Gather(table, indices, wrap_indices=0)
    return b.shaped(y, [*b.sizes(indices), *b.sizes(table)[1:]])


def _turned(b: NetDraft, x: Term, cos: Term, sin: Term, half: Size) -> Term:
    """Each item of the first half of the last axis makes a pair with one of the second."""
    across = b.Concat(b.Negative(b.cut(x, -1, half)), b.cut(x, -1, 0, half), axis=-1)
    return x * b.Concat(cos, cos, axis=-1) + across * b.Concat(sin, sin, axis=-1)


def rotated(b: NetDraft, x: Term, cos: Term, sin: Term, width: Size, *, interleaved: int) -> Term:
    """Turns the first `width` items of each head by angles of [batch, tokens, width / 2]."""
    sizes, half = b.sizes(x), width // 2
    is_whole = width == sizes[3]
    part = x if is_whole else b.cut(x, 3, 0, width)
    cos, sin = (b.reshape(each, [b.size(each, 0), 1, sizes[2], half]) for each in (cos, sin))
    if interleaved:
        pairs = _turned(b, b.reshape(part, [*sizes[:3], half, 2]), b.unsqueeze(cos, [4]), b.unsqueeze(sin, [4]), 1)
        part = b.reshape(pairs, [*sizes[:3], width])
    else:
        part = _turned(b, part, cos, sin, half)
    return part if is_whole else b.Concat(part, b.cut(x, 3, width), axis=3)


@imports("RotaryEmbedding")
def rotary_embedding(
    b: NetDraft,
    x: Term,
    cos: Term,
    sin: Term,
    places: Term | None = None,
    *,
    interleaved: int = 0,
    num_heads: Size = 0,
    rotary_embedding_dim: int = 0,
) -> Term:
    if places:
        cos, sin = rows_of(b, cos, places), rows_of(b, sin, places)
    heads = split_heads(b, x, num_heads)
    y = rotated(b, heads, cos, sin, rotary_embedding_dim or b.size(heads, 3), interleaved=interleaved)
    return merge_heads(b, y) if x.rank == 3 else y

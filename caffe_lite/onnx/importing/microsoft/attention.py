"""Import rules for ONNX Runtime's attention operators and its rotary embedding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.onnx.draft import Size, Term, UnsupportedError, need
from caffe_lite.onnx.importing.attention import (
    bias_of,
    capped,
    extended,
    merge_heads,
    per_sample,
    query_places,
    rotary_embedding,
    rotated,
    rows_of,
    scores_of,
    split_heads,
    total,
    weighted,
    window_bias,
)
from caffe_lite.onnx.importing.builder import NetDraft
from caffe_lite.onnx.importing.microsoft.table import extension
from caffe_lite.ops.schema.dtypes import FLOAT32, INT64


def _parts(b: NetDraft, x: Term, widths: Sequence[Size]) -> list[Term]:
    """Of the last axis."""
    return b.pieces(b.node("Split", [x, b.vector(widths)], len(widths), axis=x.rank - 1), x, -1)


def _seen_keys(b: NetDraft, mask: Term, q: Term, keys: Size) -> Term:
    """From a mask for each key or each score, or from where each sample's keys end, and then where they start."""
    batch, queries = b.size(q, 0), b.size(q, 2)
    need(mask.rank in (1, 2, 3), f"a mask of {mask.rank} dimensions is unsupported")
    if mask.rank > 1:
        rows = queries if mask.rank == 3 else 1
        sizes = [batch, rows, keys] if mask.rank == 3 else [batch, keys]
        return b.reshape(b.Expand(b.GT(mask, 0), b.vector(sizes)), [batch, 1, rows, keys])
    columns = b.count_along(keys)
    before_end = b.LT(columns, per_sample(b, b.cut(mask, 0, 0, batch), q))
    return b.choose(
        b.EQ(b.vector([b.size(mask, 0)]), b.vector([batch * 2])),
        lambda: [b.And(before_end, b.GE(columns, per_sample(b, b.cut(mask, 0, batch), q)))],
        lambda: [before_end],
    )[0]


def _attend(
    b: NetDraft,
    q: Term,
    k: Term,
    v: Term,
    past: Term | None,
    mask: Term | None,
    bias: Term | None,
    *,
    unidirectional: int = 0,
    scale: float = 0,
    mask_filter_value: float = -10000,
) -> Term:
    """K and V begin with the past ones."""
    keys = b.size(k, 2)
    first = b.size(past, 2) if past else 0
    causal = window_bias(b, query_places(b, q, first), first + b.size(q, 2), -1, 0) if unidirectional else None
    bias = total([mask and bias_of(b, _seen_keys(b, mask, q, keys), mask_filter_value), causal, bias])
    scores = scores_of(b, q, k, scale or None)
    return merge_heads(b, weighted(b, b.Softmax(scores + bias if bias else scores, axis=3), v))


_SETTINGS = ("unidirectional", "scale", "mask_filter_value")
ATTENTION_SETTINGS = (*_SETTINGS, "do_rotary", "past_present_share_buffer")


def attend_to_projection(
    b: NetDraft,
    projected: Term,
    widths: Sequence[Size],
    heads: int,
    mask: Term | None,
    past: Term | None,
    bias: Term | None,
    *,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    **settings: Any,
) -> list[Term]:
    """`projected` has Q, K and V side by side."""
    need(not do_rotary, "attribute 'do_rotary' must be 0")
    need(not past_present_share_buffer, "attribute 'past_present_share_buffer' must be 0")
    q, k, v = (split_heads(b, part, heads) for part in _parts(b, projected, widths))
    past_k, past_v = (past and b.Squeeze(b.cut(past, 0, at, at + 1), dims=[0]) for at in (0, 1))
    k, v = extended(b, past_k, k), extended(b, past_v, v)
    y = _attend(b, q, k, v, past_k, mask, bias, **settings)
    return [y, b.Concat(b.unsqueeze(k, [0]), b.unsqueeze(v, [0]), axis=0)] if any(b.expected[1:]) else [y]


@extension("Attention", attributes=ATTENTION_SETTINGS)
def attention(
    b: NetDraft,
    x: Term,
    w: Term,
    shift: Term | None = None,
    mask: Term | None = None,
    past: Term | None = None,
    bias: Term | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    **settings: Any,
) -> list[Term]:
    widths: Sequence[Size] = qkv_hidden_sizes or (b.size(w, 1) // 3,) * 3
    projected = b.BatchMatMul(x, w, broadcast=1)
    projected = projected + shift if shift else projected
    return attend_to_projection(b, projected, widths, num_heads, mask, past, bias, **settings)


@extension("MultiHeadAttention", attributes=_SETTINGS)
def multi_head_attention(
    b: NetDraft,
    q: Term,
    k: Term,
    v: Term,
    shift: Term | None = None,
    mask: Term | None = None,
    bias: Term | None = None,
    past_k: Term | None = None,
    past_v: Term | None = None,
    *,
    num_heads: int,
    **settings: Any,
) -> list[Term]:
    """Keys and values that come in heads are a cache, and have their shift already."""
    need(bool(past_k) == bool(past_v), "it needs both past_key and past_value, or neither")
    if shift:
        width = b.size(q, 2)
        q = q + b.cut(shift, 0, 0, width)
        if k.rank == 3:
            k, v = k + b.cut(shift, 0, width, width * 2), v + b.cut(shift, 0, width * 2)
    q, k, v = (split_heads(b, each, num_heads) for each in (q, k, v))
    k, v = extended(b, past_k, k), extended(b, past_v, v)
    return [_attend(b, q, k, v, past_k, mask, bias, **settings), k, v]


@extension("RotaryEmbedding")
def rotary(
    b: NetDraft,
    x: Term,
    places: Term,
    cos: Term,
    sin: Term,
    *,
    interleaved: int = 0,
    num_heads: Size = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1,
) -> Term:
    need(not is_packed_batching, "attribute 'is_packed_batching' must be 0")
    need(scale == 1, "attribute 'scale' must be 1")
    if places.rank < 2:  # that of the first token
        places = b.count_along(b.size(x, -2)) + b.reshape(places, [1, 1])
    if x.rank == 3 and not rotary_embedding_dim:
        num_heads = b.size(x, 2) // (b.size(cos, 1) * 2)
    return rotary_embedding(
        b, x, cos, sin, places, interleaved=interleaved, num_heads=num_heads, rotary_embedding_dim=rotary_embedding_dim
    )


def _stored(b: NetDraft, past: Term, new: Term, places: Term, length: Term) -> Term:
    """The cache, grown to at least this length, with each sample's new rows at their places."""
    batch, heads, _, depth = b.sizes(new)
    room = b.Max(*b.broadcast(length - b.size(past, 2), 0))
    grown = b.Concat(past, b.Expand(b.constant(0, FLOAT32), b.vector([batch, heads, room, depth])), axis=2)
    coordinates = b.broadcast(b.count_along(batch, 0, 4), b.count_along(heads, 1, 4), places)
    return b.shaped(b.ScatterND(grown, b.Concat(*coordinates, axis=3), new), [batch, heads, -1, depth])


def _softmax_with_sink(b: NetDraft, scores: Term, sink: Term) -> Term:
    """Each head's sink takes part as one more score."""
    column = b.Expand(b.reshape(sink, [-1, 1, 1]), b.vector([*b.sizes(scores)[:3], 1]))
    return b.cut(b.Softmax(b.Concat(column, scores, axis=3), axis=3), 3, 1)


# Attributes that are taken only with these values.
_FIXED = {"causal": 1, "qk_output": 0, "sliding_window_cache": 0, "k_quant_type": "NONE", "v_quant_type": "NONE"}


@extension("GroupQueryAttention", attributes=tuple(_FIXED))
def group_query_attention(
    b: NetDraft,
    q: Term,
    k: Term | None,
    v: Term | None,
    past_k: Term | None,
    past_v: Term | None,
    last: Term,
    longest: Term,
    cos: Term | None = None,
    sin: Term | None = None,
    position_ids: Term | None = None,
    bias: Term | None = None,
    sink: Term | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_norm_epsilon: float = 0,
    **fixed: object,
) -> list[Term]:
    """`last` is the place of each sample's last token. A first prompt, which is as long as `longest`, may be padded."""
    for name, value in fixed.items():
        need(value == _FIXED[name], f"attribute {name!r} must be {_FIXED[name]!r}")
    need(bool(k) == bool(v) and bool(past_k) == bool(past_v), "its keys and values must come in pairs")
    need(local_window_size != 0, "attribute 'local_window_size' cannot be 0")
    if not (k and v):
        depth = b.size(q, 2) // (num_heads + 2 * kv_num_heads)
        q, k, v = _parts(b, q, [depth * num_heads, depth * kv_num_heads, depth * kv_num_heads])
    q, k, v = split_heads(b, q, num_heads), split_heads(b, k, kv_num_heads), split_heads(b, v, kv_num_heads)
    batch, tokens = b.size(q, 0), b.size(q, 2)
    last, longest = per_sample(b, last, q), b.reshape(b.cast(longest, INT64), [1])
    has_past = b.NE(longest, b.vector([tokens]))
    places = query_places(b, q, (last + 1 - tokens) * b.cast(has_past, INT64))
    places = rows_of(b, b.shaped(b.count_along(longest if past_k else tokens), [-1]), places)

    if do_rotary:
        if not (cos and sin):
            raise UnsupportedError("with do_rotary it needs cos_cache and sin_cache")
        rows = b.reshape(places, [batch, tokens])
        if position_ids:  # a first prompt counts on from the first of them
            rows = b.where(has_past, position_ids, rows + b.cut(b.FlattenToVec(position_ids), 0, 0, 1))
        angles, width = (rows_of(b, cos, rows), rows_of(b, sin, rows)), b.size(cos, 1) * 2
        q, k = (rotated(b, each, *angles, width, interleaved=rotary_interleaved) for each in (q, k))
    if past_k and past_v:
        k, v = _stored(b, past_k, k, places, longest), _stored(b, past_v, v, places, longest)

    keys = b.size(k, 2)
    causal = window_bias(b, b.Min(*b.broadcast(places, last)), keys, local_window_size - 1, 0)
    if bias:  # a cache may be longer
        bias = b.PadTensor(bias, b.vector([0, keys - b.size(bias, 3)]), b.constant(0, FLOAT32), axes=[3])
    scores = capped(b, scores_of(b, q, k, scale or None), softcap) + total([causal, bias])
    if sink or smooth_softmax == 1:
        weights = _softmax_with_sink(b, scores, sink or b.constant([0], FLOAT32))
    else:
        weights = b.Softmax(scores, axis=3)
    return [merge_heads(b, weighted(b, weights, v)), k, v]

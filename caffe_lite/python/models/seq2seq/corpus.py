"""Vocabularies and batches, from text files with one sentence a line."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

PAD, GO, EOS, UNK = "<PAD>", "<GO>", "<EOS>", "<UNK>"
PAD_ID, GO_ID, EOS_ID, UNK_ID = range(4)

File = str | PathLike[str]
Pair = tuple[Sequence[int], Sequence[int]]  # a sentence and its translation


def gen_vocab(corpus: File, unk_threshold: int) -> dict[str, int]:
    """Numbers the four special tokens, and then the words seen more than `unk_threshold` times, as they first come."""
    with open(corpus, encoding="utf-8") as lines:
        counts = Counter(word for line in lines for word in line.split())
    words = dict.fromkeys([PAD, GO, EOS, UNK, *(word for word, count in counts.items() if count > unk_threshold)])
    return {word: number for number, word in enumerate(words)}


def get_numberized_sentence(sentence: str, vocab: Mapping[str, int]) -> list[int]:
    return [vocab[word if word in vocab else UNK] for word in sentence.split()]


def gen_batches(
    source_corpus: File,
    target_corpus: File,
    source_vocab: Mapping[str, int],
    target_vocab: Mapping[str, int],
    batch_size: int,
    max_length: int | None,
) -> list[list[Pair]]:
    """Batches of pairs of like length, shuffled by `random`. The last pair is repeated to fill its batch.

    Pairs with an empty sentence, or with one longer than `max_length`, are left out.
    """
    sides = []
    for corpus, vocab in ((source_corpus, source_vocab), (target_corpus, target_vocab)):
        with open(corpus, encoding="utf-8") as lines:
            sides.append([get_numberized_sentence(line, vocab) for line in lines])
    sources, targets = sides
    if len(sources) != len(targets):
        raise ValueError(f"{source_corpus} has {len(sources)} lines, but {target_corpus} has {len(targets)}")
    pairs: list[Pair] = [pair for pair in zip(sources, targets) if all(pair)]
    if max_length is not None:
        pairs = [pair for pair in pairs if max(map(len, pair)) <= max_length]
    pairs.sort(key=lambda pair: tuple(map(len, pair)))
    pairs += pairs[-1:] * (-len(pairs) % batch_size)
    batches = [pairs[first : first + batch_size] for first in range(0, len(pairs), batch_size)]
    random.shuffle(batches)
    return batches


class Batch(NamedTuple):
    """The training net's inputs. The lengths are [N], and the others [time steps, N]."""

    encoder_inputs: NDArray[Any]
    encoder_lengths: NDArray[Any]
    decoder_inputs: NDArray[Any]
    decoder_lengths: NDArray[Any]
    targets: NDArray[Any]
    target_weights: NDArray[Any]


def _padded(sentences: Sequence[Sequence[int]]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A column for each sentence, and their lengths."""
    lengths = np.array([len(sentence) for sentence in sentences], np.int32)
    columns = np.full((lengths.max(), len(sentences)), PAD_ID, np.int32)
    for at, sentence in enumerate(sentences):
        columns[: len(sentence), at] = sentence
    return columns, lengths


def prepare_batch(batch: Sequence[Pair]) -> Batch:
    """The encoder reads each source backwards. The decoder reads GO and the target, and predicts it and EOS."""
    encoder = _padded([source[::-1] for source, _ in batch])
    decoder = _padded([[GO_ID, *target] for _, target in batch])
    targets, _ = _padded([[*target, EOS_ID] for _, target in batch])
    counted = (targets != PAD_ID) & [len(source) + len(target) > 0 for source, target in batch]
    return Batch(*encoder, *decoder, targets, counted.astype(np.float32))

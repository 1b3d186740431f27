"""A nested data set as Python records, and as columns. A record is (pair, text, [(key, [score, ...]), ...])."""

import numpy as np

FIELDS = ["pair", "text", "m:lengths", "m:values:keys", "m:values:values:lengths", "m:values:values:values"]
COLUMNS = ["pairs", "text", "counts", "keys", "lengths", "scores"]  # as blobs


def columns_of(records):
    entries = [entry for record in records for entry in record[2]]
    arrays = [
        np.array([record[0] for record in records], np.int16).reshape(-1, 2),
        np.array([record[1].encode() for record in records], object),
        np.array([len(record[2]) for record in records], np.int32),
        np.array([key for key, _ in entries], np.int64),
        np.array([len(scores) for _, scores in entries], np.int32),
        np.array([score for _, scores in entries for score in scores], np.float32),
    ]
    return dict(zip(COLUMNS, arrays))


def random_records(rng, count):
    def entry():
        return int(rng.integers(2**40)), rng.random(rng.integers(4)).tolist()

    return [(rng.integers(0, 99, 2), "é" * (at % 4), [entry() for _ in range(rng.integers(4))]) for at in range(count)]

from functools import partial

import numpy as np
from harness import Case, Refusal, floats, integers, run_all

IMAGES = [floats(2, 3, 7), floats(3, 3, 101, 103), floats(1, 70, 9, 33), floats(2, 5, 3, 4, 9), floats(2, 1, 4, 4)]
IMAGES += [floats(2, channels, 5, 13) for channels in (2, 4, 7)] + [integers(2, 3, 4, 5, below=256, dtype=np.uint8)]


def shuffle(x, group, axis):
    return x.take(np.arange(x.shape[axis]).reshape(group, -1).T.ravel(), axis)


CASES = [
    *(Case("NCHW2NHWC", [x], np.moveaxis(x, 1, -1)) for x in IMAGES),
    *(Case("NHWC2NCHW", [np.moveaxis(x, 1, -1)], x) for x in IMAGES),
    *(
        Case("ChannelShuffle", [x], partial(shuffle, group=group, axis=axis), group=group, order=order)
        for x in (floats(2, 12, 3, 60), floats(3, 24))
        for order, axis in (("NCHW", 1), ("NHWC", -1))
        for group in (1, 3, 4)
    ),
    Refusal("NCHW2NHWC", [floats(2, 3)], "at least 3 dimensions"),
    Refusal("ChannelShuffle", [floats(2, 5, 3)], "5 channels don't make 2 groups", group=2),
]

test_case = run_all(CASES)

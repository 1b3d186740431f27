"""The sizes against which an item's rounding error is measured."""

import numpy as np

SHAKE, SHAKES = 2.0**-16, 6


def usual_size(array):
    """The median of the magnitudes that are finite and not zero, which a few large items don't move."""
    array = np.asarray(array)
    sizes = np.abs(array[np.isfinite(array) & (array != 0)]) if array.dtype.kind == "f" else ()
    return float(np.sort(sizes)[len(sizes) // 2]) if len(sizes) else 0.0


def scales_of(function, inputs):
    """For each item of each result, how far it moves for a relative change in the float inputs.

    That is the size of the terms of a sum, and about the item itself in a Softmax. `function` maps a list of arrays
    to another.
    """
    rng = np.random.default_rng(0)

    def shaken(array):
        return (array * (1 + SHAKE * rng.standard_normal(array.shape))).astype(array.dtype)

    with np.errstate(all="ignore"):
        results = function(inputs)
        scales = [np.zeros(result.shape) for result in results]
        for _ in range(SHAKES):
            try:
                moved = function([shaken(array) if array.dtype in ("f4", "f8") else array for array in inputs])
            except RuntimeError:  # an input is a factor that sets a size
                continue
            for scale, before, after in zip(scales, results, moved):
                if before.dtype.kind == "f" and before.shape == after.shape:
                    scale[...] = np.fmax(scale, np.abs(after.astype(float) - before) / SHAKE)
    return scales

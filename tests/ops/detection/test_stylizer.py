import numpy as np
from harness import Case, Refusal, f32, floats, integers, prepared, run, run_all, run_definition

from caffe_lite.proto.arguments import make_operator

UNPACK, PACK = "PackedInt8BGRANHWCToNCHWCStylizerPreprocess", "BRGNCHWCToPackedInt8BGRAStylizerDeprocess"
MEAN = f32([103.5, 116.25, 123])


def pixels(*shape):
    return integers(*shape, 4, below=256, dtype=np.uint8)


def unpack(packed, mean):
    return (packed[..., :3] - mean).transpose(0, 3, 1, 2)


def pack(planes, mean):
    levels = np.nan_to_num(f32(planes).transpose(0, 2, 3, 1) + f32(mean)).clip(0, 255)
    return np.insert(levels, 3, 255, axis=3).astype(np.uint8)


CASES = [
    Case(UNPACK, [pixels(2, 3, 5), MEAN], unpack, noise_std=0.0),
    Case(UNPACK, [pixels(3, 131, 97), MEAN], unpack, noise_std=0.0),
    Refusal(UNPACK, [pixels(1, 2, 2)[..., :3], MEAN], r"must have shape \[1, 2, 2, 4\]"),
    Refusal(UNPACK, [pixels(1, 2, 2), MEAN[:2]], "must have 3 values"),
    Refusal(UNPACK, [pixels(1, 2, 2), MEAN], "noise_size must be from 1", noise_size=0),
    Case(PACK, [f32([np.nan, np.inf, -np.inf, 1e20, 0.9, -0.1]).reshape(1, 3, 1, 2), MEAN], pack),
    Case(PACK, [200 * floats(3, 3, 131, 97), MEAN], pack),
    Refusal(PACK, [floats(1, 4, 2, 2), MEAN], r"must have shape \[1, 3, 2, 2\]"),
]

test_case = run_all(CASES)


def test_the_noise_is_one_gaussian_pattern_for_every_image_and_run():
    definition = make_operator(UNPACK, ["pixels", "mean"], ["y"], {})
    definition.device_option.random_seed = 1
    inputs = [np.zeros((2, 50, 60, 4), np.uint8), 0 * MEAN]
    workspace, net = prepared(definition, inputs)
    net.run(2)
    noise = workspace.fetch("y")
    np.testing.assert_array_equal(noise, run_definition(definition, inputs)[0])
    pattern = noise[0].transpose(1, 2, 0).ravel()[:491]
    assert len(set(pattern)) == 491
    assert abs(pattern.mean()) < 1.5
    assert 9 < pattern.std() < 11
    for image in noise:
        np.testing.assert_array_equal(image.transpose(1, 2, 0), np.resize(pattern, (50, 60, 3)))


def test_noise_without_a_seed_differs():
    assert (run(UNPACK, [pixels(1, 4, 4), MEAN])[0] != run(UNPACK, [pixels(1, 4, 4), MEAN])[0]).any()

import io
import os
import threading

import numpy as np
import pytest
from identical import assert_identical
from PIL import Image

from caffe_lite.ops.stored.imaging import records
from caffe_lite.proto.caffe2_legacy_pb2 import CaffeDatum
from caffe_lite.proto.caffe2_pb2 import TensorProto, TensorProtos
from caffe_lite.proto.db import Mode, create_db
from caffe_lite.python import brew, cnn, core, model_helper, workspace

GREY = np.array([0.114, 0.587, 0.299])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace.ResetWorkspace()
    yield
    workspace.ResetWorkspace()


def picture(height, width, seed=0, channels=3):
    return np.random.default_rng(seed).integers(256, size=(height, width, channels), dtype=np.uint8)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(bgr):
    return saved(Image.fromarray(bgr[..., ::-1]))


def datum(image, label=0):
    if isinstance(image, bytes):
        return CaffeDatum(data=image, encoded=True, label=label)
    height, width, channels = image.shape
    planes = image.transpose(2, 0, 1).tobytes()
    return CaffeDatum(height=height, width=width, channels=channels, data=planes, label=label)


def ints(*values):
    return TensorProto(data_type=TensorProto.INT32, int32_data=values)


def reals(*values):
    return TensorProto(float_data=values)


def protos(image, *others):
    if isinstance(image, bytes):
        first = TensorProto(data_type=TensorProto.STRING, string_data=[image])
    else:
        first = TensorProto(data_type=TensorProto.BYTE, dims=image.shape, byte_data=image.tobytes())
    return TensorProtos(protos=[first, *(others or [ints(0)])])


def open_reader(messages=(), name="reader", **shard):
    if messages:
        workspace.ResetWorkspace()  # Windows cannot replace a file that a reader has open
        database = create_db("minidb", "images", Mode.new)
        transaction = database.new_transaction()
        for index, message in enumerate(messages):
            transaction.put(f"key{index}", message if isinstance(message, bytes) else message.SerializeToString())
        database.close()
    workspace.RunOperatorOnce(core.CreateOperator("CreateDB", [], name, db="images", db_type="minidb", **shard))


def batches(outputs=2, **arguments):
    """A function that gives the next batch."""
    net = core.Net("images")
    names = net.ImageInput("reader", [f"{net}_{index}" for index in range(outputs)], **arguments)
    workspace.CreateNet(net)
    return lambda: workspace.RunNet(net) and workspace.FetchBlobs(names)


def read(messages, **arguments):
    open_reader(messages)
    is_datum = isinstance(messages[0], CaffeDatum)
    return batches(**{"batch_size": len(messages), "use_caffe_datum": is_datum, "is_test": 1, **arguments})()


def scaled(image, height, width):
    """By areas: on a grid that both sizes divide, each is a plain mean."""
    fine = image.repeat(height, axis=0).repeat(width, axis=1)
    return fine.reshape(height, image.shape[0], width, image.shape[1], -1).mean(axis=(1, 3))


def middle(image, side):
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    return image[top : top + side, left : left + side]


def assert_rounded(found, exact):
    assert np.abs(found - exact).max() <= 0.5001 and (found == np.rint(found)).all()


@pytest.mark.parametrize("wrap", [datum, protos])
@pytest.mark.parametrize("encode", [png, np.asarray])
def test_every_kind_of_record_gives_normalized_bgr(wrap, encode):
    images, means, deviations = [picture(9, 6), picture(6, 11, 1)], [1.0, 2.0, 3.0], [2.0, 4.0, 8.0]
    settings = {"scale": 6, "crop": 4, "mean": 99.0, "mean_per_channel": means, "std_per_channel": deviations}
    found, labels = read([wrap(encode(image)) for image in images], mirror=1, color_jitter=1, **settings)
    assert found.dtype == np.float32 and labels.dtype == np.int32 and labels.shape == (2,)
    np.testing.assert_array_equal(found, [(middle(image, 4) - means) / deviations for image in images])


@pytest.mark.parametrize("seed", range(12))
def test_scaling_averages_areas(seed):
    random = np.random.default_rng(seed)
    (rows, columns, side), warp, kind = (
        random.integers(1, 20, 3).tolist(),
        seed % 2,
        ["scale", "minsize"][seed % 3 == 0],
    )
    image, crop, shorter = picture(rows, columns, seed), int(random.integers(1, side + 1)), min(rows, columns)
    size = (side, side) if warp else (rows * side // shorter, columns * side // shorter)
    if kind == "minsize" and side <= shorter:
        size = (rows, columns)
    (found,), _ = read([datum(image)], crop=crop, warp=warp, **{kind: side})
    assert_rounded(found, middle(scaled(image, *size), crop))


def test_grey_and_colour_convert_both_ways():
    colour, grey = picture(4, 4), picture(4, 4, channels=1)
    found, _ = read([datum(colour), datum(png(colour)), datum(grey)], scale=4, crop=4, color=0)
    np.testing.assert_allclose(found[..., 0], [colour @ GREY, colour @ GREY, grey[..., 0]], atol=0.51)
    found, _ = read([datum(grey), datum(saved(Image.fromarray(grey[..., 0])))], scale=4, crop=4)
    np.testing.assert_array_equal(found, [grey.repeat(3, axis=2)] * 2)


def test_files_are_upright_opaque_and_of_eight_bits():
    rgba, deep, turned = picture(4, 4, channels=4), np.arange(16, dtype=np.uint16).reshape(4, 4) * 4000, Image.Exif()
    turned[0x0112] = 3
    files = [saved(Image.fromarray(rgba), exif=turned), saved(Image.fromarray(deep))]
    found, _ = read(list(map(datum, files)), scale=4, crop=4)
    np.testing.assert_array_equal(found, [rgba[::-1, ::-1, 2::-1], (deep >> 8)[..., None].repeat(3, axis=2)])


def test_a_records_box_comes_before_the_operators():
    image = picture(8, 8)
    messages = [protos(image), protos(image, ints(0), ints(4, 1, 3, 3)), protos(image, ints(0), ints(6, 0, 3, 3))]
    box = {"bounding_ymin": 1, "bounding_xmin": 2, "bounding_height": 3, "bounding_width": 3}
    found, _ = read(messages, scale=3, crop=3, **box)
    np.testing.assert_array_equal(found[:2], [image[1:4, 2:5], image[4:7, 1:4]])
    assert_rounded(found[2], scaled(image, 3, 3))


@pytest.mark.parametrize(
    ("kind", "tensors", "expected"),
    [
        (0, [reals(2.5)], np.float32(2.5)),
        (1, [ints(3, 0)], np.int32([1, 0, 0, 1])),
        (1, [reals(2)], np.float32([0, 0, 1, 0])),
        (2, [ints(0, 1, 1, 0)], np.int32([0, 1, 1, 0])),
        (3, [ints(3, 1), reals(0.25, 0.5)], np.float32([0, 0.5, 0, 0.25])),
        (4, [ints(3), reals(0.5)], np.int32(3)),
        (5, [reals(1, 2, 3, 4)], np.float32([1, 2, 3, 4])),
    ],
)
def test_labels_and_further_outputs(kind, tensors, expected):
    extras = [reals(0.5, 1.5), TensorProto(data_type=TensorProto.INT64, int64_data=[2**40])]
    settings = {"label_type": kind, "num_labels": 4, "outputs": 4, "output_sizes": [2, 1], "scale": 2, "crop": 2}
    _, labels, first, second = read([protos(picture(2, 2), *tensors, *extras)] * 2, **settings)
    assert_identical(labels, np.stack([expected] * 2))
    assert first.tolist() == [[0.5, 1.5]] * 2 and second.tolist() == [[2**40]] * 2


def training(image, count=100, **arguments):
    return read([datum(image)], batch_size=count, is_test=0, random_seed=1, **arguments)[0]


def test_every_crop_and_mirror_comes_up():
    image = picture(3, 4)
    crops = [image[top : top + 2, left : left + 2] for top in range(2) for left in range(3)]
    found = training(image, 200, minsize=2, crop=2, mirror=1).astype(np.uint8)
    assert {each.tobytes() for each in found} == {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}


def test_random_scales_and_parts_vary_the_zoom():
    ramp = np.broadcast_to(np.arange(0, 240, 6, dtype=np.uint8)[:, None], (40, 40, 3))
    for settings, least, most in [
        ({"random_scale": [40, 80]}, 0.5, 1),
        ({"scale": 20, "scale_jitter_type": 1}, 0.49, 2),
    ]:
        found = training(ramp, crop=20, **settings)
        zooms = (found[:, 0, -1, 0] - found[:, 0, 0, 0]) / (19 * 6)
        assert least - 0.06 < zooms.min() < least + 0.2 and most - 0.2 < zooms.max() < most + 0.06


@pytest.mark.parametrize("kind", ["saturation", "brightness", "contrast"])
def test_jitter_scales_the_distance_from_a_grey(kind):
    image = picture(3, 3)
    centre = {"saturation": (image @ GREY)[..., None], "brightness": 0.0, "contrast": (image @ GREY).mean()}[kind]
    reaches = {"img_saturation": 0.0, "img_brightness": 0.0, "img_contrast": 0.0, f"img_{kind}": 0.3}
    moved, distance = training(image, scale=3, crop=3, color_jitter=1, **reaches) - centre, image - centre
    factors = (moved * distance).sum(axis=(1, 2, 3)) / (distance**2).sum()
    np.testing.assert_allclose(moved, factors[:, None, None, None] * distance, atol=1e-3)
    assert 0.7 < factors.min() < 0.75 and 1.25 < factors.max() < 1.3


def test_lighting_adds_one_colour_mostly_along_grey():
    image = picture(2, 2)
    shifts = training(image, 400, scale=2, crop=2, color_lighting=1) - image
    assert np.ptp(shifts, axis=(1, 2)).max() < 1e-4
    np.testing.assert_allclose(shifts[:, 0, 0].std(axis=0), 255 * 0.58 * 0.2175 * 0.1, rtol=0.15)


NUMBERED = [datum(picture(6, 6, index), index) for index in range(7)]
RANDOM = {"use_caffe_datum": 1, "batch_size": 3, "scale": 6, "crop": 3, "mirror": 1, "color_jitter": 1}


def test_a_seed_repeats_whatever_the_threads():
    def two_batches(**settings):
        open_reader(NUMBERED)
        following = batches(**RANDOM, **settings)
        return following()[0].tobytes() + following()[0].tobytes()

    assert two_batches(random_seed=1, decode_threads=1) == two_batches(random_seed=1, decode_threads=3)
    assert len({two_batches(random_seed=1), two_batches(random_seed=2), two_batches(), two_batches()}) == 4


@pytest.mark.parametrize("fresh", [False, True])
def test_a_checkpoint_resumes_with_the_very_same_batches(fresh):
    open_reader(NUMBERED)
    following, checkpoint = batches(**RANDOM, random_seed=5), {"db": "checkpoint", "db_type": "minidb"}
    following()
    workspace.RunOperatorOnce(core.CreateOperator("Save", ["reader"], [], **checkpoint))
    expected = [following() for _ in range(3)]
    if fresh:
        workspace.ResetWorkspace()
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], ["reader"], **checkpoint))
    following = batches(**RANDOM, random_seed=5) if fresh else following
    np.testing.assert_equal([following() for _ in range(3)], expected)
    assert [labels.tolist() for _, labels in expected] == [[3, 4, 5], [6, 0, 1], [2, 3, 4]]


def test_operators_that_share_a_reader_take_each_record_once():
    open_reader(NUMBERED, num_shards=2, shard_id=1)
    operators = [batches(**RANDOM), batches(**RANDOM), batches(**{**RANDOM, "batch_size": 2})]
    taken = [label for at in np.random.default_rng(0).integers(3, size=30) for label in operators[at]()[1]]
    assert taken == ([1, 3, 5] * 30)[: len(taken)]


def test_the_next_batch_is_decoded_ahead_by_other_threads(monkeypatch):
    threads, decoded, parse = [], threading.Semaphore(0), records.parse

    def counting(*arguments):
        threads.append(threading.current_thread())
        decoded.release()
        return parse(*arguments)

    monkeypatch.setattr(records, "parse", counting)
    open_reader(NUMBERED)
    batches(**RANDOM)()
    assert all(decoded.acquire(timeout=60) for _ in range(6)) and threading.current_thread() not in threads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_goes_on_by_itself():
    open_reader(NUMBERED)
    following = batches(**RANDOM)
    following()
    if not (child := os.fork()):
        try:
            os._exit(int(following()[1].sum() + following()[1].sum()))
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3 + 4 + 5 + 6 + 0 + 1
    assert following()[1].tolist() == [3, 4, 5]


GOOD = protos(picture(2, 2), ints(1))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b"\xff", "no TensorProtos"),
        (datum(picture(2, 2)), "set use_caffe_datum"),
        (protos(b"hello"), "5 bytes are no image"),
        (protos(saved(Image.fromarray(picture(40, 40)), "JPEG")[:-300]), "cannot be decoded"),
        (protos(picture(2, 2, channels=2)), "1 or 3 channels"),
        (TensorProtos(protos=[{"data_type": TensorProto.BYTE, "dims": [9, 9]}, ints(0)]), "has 0 bytes"),
        (protos(picture(2, 2), ints(4)), "label 4 is not one of the 4"),
        (protos(picture(2, 2), reals(1)), "it has float32 for output 1"),
        (protos(picture(2, 2), ints(1), ints(0, 0, 0, 2)), "is empty"),
    ],
)
def test_a_bad_record_is_named_when_its_turn_comes(record, cause):
    open_reader([GOOD, GOOD, GOOD, record, GOOD, GOOD])
    following = batches(batch_size=2, scale=2, crop=2, label_type=1, num_labels=4)
    following()
    with pytest.raises(RuntimeError, match=f"ImageInput.*record 'key3' of images: .*{cause}"):
        following()
    assert following()[1].tolist() == [[0, 1, 0, 0]] * 2


def test_a_share_of_undecodable_images_may_be_allowed(caplog):
    messages = [datum(b"lost", 5), *NUMBERED[:2]]
    images, labels = read(messages, scale=2, crop=2, mean=8.0, max_decode_error_ratio=1 / 3)
    assert (images[0] == -8).all() and labels.tolist() == [5, 0, 1] and "'key0'" in caplog.text
    with pytest.raises(RuntimeError, match="'key0'"):
        read(messages, scale=2, crop=2, max_decode_error_ratio=0.3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either scale"),
        ({"scale": 4, "minsize": 4}, "either scale"),
        ({"scale": 1}, "doesn't fit"),
        ({"random_scale": [9, 4]}, "must not fall"),
        ({"scale": 4, "std": 0.0}, "not zero"),
        ({"scale": 4, "label_type": 1}, "needs num_labels"),
        ({"scale": 4, "use_caffe_datum": 1, "outputs": 3}, "nothing more"),
    ],
)
def test_wrong_arguments_are_refused(arguments, cause):
    open_reader([GOOD])
    with pytest.raises(RuntimeError, match=cause):
        batches(batch_size=1, crop=2, **arguments)


@pytest.mark.parametrize(
    ("order", "options", "dtype"),
    [("NHWC", {}, "f4"), ("NCHW", {}, "f4"), ("NCHW", {"use_gpu_transform": True, "output_type": "float16"}, "f2")],
)
def test_brew_gives_the_models_order(order, options, dtype):
    image, model = picture(4, 4), cnn.CNNModelHelper(order)
    open_reader([protos(image, ints(9))], "part/reader")
    with core.NameScope("part"):
        names = model.ImageInput("reader", ["data", "label"], batch_size=1, scale=4, crop=4, is_test=True, **options)
    workspace.RunNetOnce(model.net)
    expected = image if order == "NHWC" else image.transpose(2, 0, 1)
    assert_identical(workspace.FetchBlob("part/data"), expected[None].astype(dtype))
    assert names == ("part/data", "part/label") and workspace.FetchBlob("part/label") == 9


def test_brew_refuses_a_misspelt_keyword():
    with pytest.raises(TypeError, match="mirrored"):
        brew.image_input(model_helper.ModelHelper(), "reader", ["data", "label"], is_test=False, mirrored=1)


def test_images_may_come_through_a_queue():
    images, net = [picture(3, 3, seed) for seed in range(2)], core.Net("feed")
    net.CreateBlobsQueueDB(net.CreateBlobsQueue([], "queue", capacity=2), "reader")
    for label, image in enumerate(images):
        workspace.FeedBlob(f"record{label}", datum(image, label).SerializeToString())
        net.EnqueueBlobs(["queue", f"record{label}"], f"record{label}")
    workspace.RunNetOnce(net)
    found, labels = batches(batch_size=2, use_caffe_datum=1, is_test=1, scale=3, crop=3)()
    np.testing.assert_array_equal(found, images)
    assert labels.tolist() == [0, 1]

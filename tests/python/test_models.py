"""The counts and names expected here are those that Caffe2's builders give."""

import argparse
import csv
import math

import numpy as np
import pytest

from caffe_lite.python import experiment_util, model_helper, workspace
from caffe_lite.python.models import resnet, shufflenet


def shapes_of(model, data):
    return workspace.InferShapesAndTypes([model.param_init_net, model.net], {"data": data})[0]


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("build", "size", "weights", "name"),
    [
        (lambda m: resnet.create_resnet50(m, "data", 3, 1000, no_bias=1), 224, 25_557_032, "comp_15_spatbn_3_riv"),
        (lambda m: resnet.create_resnext(m, "data", 3, 1000, 50, 32, 4), 224, 25_028_904, "shortcut_projection_13_w"),
        (lambda m: resnet.create_resnet_32x32(m, "data", 3, 1, 1000), 32, 240_168, "shortcut_projection_4_spatbn_s"),
        (lambda m: shufflenet.create_shufflenet(m, "data", 3, 1000), 224, 2_284_598, "stage2_stride2left_dwconv_w"),
    ],
)
def test_the_models_have_their_parameters(build, size, weights, name, order):
    model = model_helper.ModelHelper(arg_scope={"order": order})
    softmax = build(model)
    shapes = shapes_of(model, [2, 3, size, size] if order == "NCHW" else [2, size, size, 3])
    assert sum(math.prod(shapes[str(param)]) for param in model.params) == weights
    assert shapes[str(softmax)] == [2, 1000] and name in shapes


def test_every_norm_has_the_given_settings():
    model = model_helper.ModelHelper()
    resnet.create_resnext(model, "data", 3, 10, 18, 1, 8, bn_epsilon=0.25, bn_momentum=0.5)
    norms = [{a.name: a.f for a in op.arg} for op in model.Proto().op if op.type == "SpatialBN"]
    assert {(norm["epsilon"], norm["momentum"]) for norm in norms} == {(0.25, 0.5)}


def test_a_strided_block_projects_its_shortcut():
    model = model_helper.ModelHelper()
    builder = resnet.ResNetBuilder(model, "data", no_bias=1, is_test=True)
    builder.add_bottleneck(8, 2, 8, stride=2)
    assert shapes_of(model, [1, 8, 6, 6])[str(builder.prev_blob)] == [1, 8, 3, 3]


def test_unknown_sizes_are_refused():
    with pytest.raises(ValueError, match="not 51"):
        resnet.create_resnext(model_helper.ModelHelper(), "data", 3, 10, 51, 1, 64)
    with pytest.raises(ValueError, match="not '3x'"):
        shufflenet.ShuffleNetV2Builder(model_helper.ModelHelper(), "data", 3, 10, width="3x")


def test_a_folder_of_pretrained_models_hides_no_builder(python, tmp_path):
    (tmp_path / "resnet").mkdir()
    code = "from caffe_lite.python.models import resnet; print(resnet.RESNEXT_STRIDES)"
    assert python(code, CAFFE2_MODELS=str(tmp_path)) == "[1, 2, 2, 2]"


def test_the_log_is_a_table_that_other_loggers_get_too(tmp_path, caplog):
    class Keeper(experiment_util.ExternalLogger):
        def set_runtime_args(self, runtime_args):
            self.settings, self.rows = runtime_args, []

        def log(self, log_dict):
            self.rows.append(log_dict)

    class Broken(Keeper):
        log = experiment_util.ExternalLogger.log

    keeper = Keeper()
    log = experiment_util.ModelTrainerLog(str(tmp_path / "run"), argparse.Namespace(rate=0.5), [Broken(), keeper])
    log.log(32, 1, {"note": "a, b", "loss": np.float32(2)})
    log.log(96, 3, {"note": "c", "loss": np.float32(1.5)})
    (path,) = tmp_path.glob("run_*.log")
    comment, *table = path.read_text().splitlines()
    rows = [(row["input_count"], row["loss"], row["note"]) for row in csv.DictReader(table)]
    assert comment == "# Namespace(rate=0.5)" and rows == [("32", "2.0", "a, b"), ("64", "1.5", "c")]
    assert keeper.settings["rate"] == 0.5 and [row["cumulative_batch_count"] for row in keeper.rows] == [1, 3]
    assert "failed to log" in caplog.text

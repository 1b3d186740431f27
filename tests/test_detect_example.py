import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import f32
from models import fill, linear, nets, stand_in, write
from PIL import Image

from caffe_lite.proto.arguments import make_operator

SCRIPT = Path(__file__).parent.parent / "examples" / "detect.py"
RED = (200, 0, 0)


def detector(outputs):
    """Three fixed boxes, two of which coincide. A box's mask for class 2 is the photo's red channel within it."""
    scores = f32([[0, 0, 0.9], [0, 0, 0.8], [0, 0.3, 0]])
    rois = f32([[10, 10, 50, 40], [10, 10, 50, 40], [55, 5, 70, 30]])
    fills = [fill("scores", scores), fill("rois", rois), fill("deltas", np.zeros((3, 12), np.float32))]
    operators = [
        make_operator("BBoxTransform", ["rois", "deltas", "im_info"], ["boxes"]),
        make_operator("BoxWithNMSLimit", ["scores", "boxes"], ["score", "box", "class"]),
        make_operator("RoIAlign", ["data", "box"], ["mask"], {"pooled_h": 20, "pooled_w": 20}),
    ]
    return nets(fills, operators, ["data", "im_info", "scores", "rois", "deltas"], outputs)


@pytest.fixture
def detect(tmp_path, monkeypatch):
    """Runs the example on a 160 by 120 photo whose left part is red, and gives the picture."""

    def run(model, *options):
        photo = Image.new("RGB", (160, 120))
        photo.paste(RED, (0, 0, 60, 120))
        photo.save(tmp_path / "photo.png")
        monkeypatch.chdir(tmp_path)
        folder = write(tmp_path / "model", model)
        monkeypatch.setattr(sys, "argv", ["detect.py", str(folder), "photo.png", "--size", "60", *options])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        with Image.open("detections.png") as picture:
            return picture.copy()

    return run


@pytest.mark.parametrize("masks", [True, False])
def test_it_draws_boxes_and_masks_at_the_photos_scale(detect, capsys, masks):
    picture = detect(detector(["score", "box", "class"] + ["mask"] * masks))
    assert capsys.readouterr().out.splitlines() == [" 90.0%  bicycle  [20, 20, 100, 80]", "Wrote detections.png"]
    assert picture.getpixel((100, 60))[1] == 255  # the outline
    assert (picture.getpixel((40, 60)) != RED) == masks
    assert picture.getpixel((10, 60)) == RED  # outside the box
    assert picture.getpixel((80, 60)) == (0, 0, 0)  # inside the box, outside the mask


def test_the_threshold_and_labels(detect, capsys, tmp_path):
    (tmp_path / "labels.txt").write_text("nothing\nrocket\n")
    detect(detector(["score", "box", "class"]), "--threshold", "0.1", "--labels", "labels.txt")
    assert capsys.readouterr().out.splitlines()[:2] == [
        " 90.0%  class 2  [20, 20, 100, 80]",
        " 30.0%  rocket  [110, 10, 140, 60]",
    ]


def test_the_init_net_may_hold_stand_ins_for_the_inputs(detect, capsys):
    init, predict = detector(["score", "box", "class"])
    init.op.extend([stand_in("data", [1]), stand_in("im_info", [1])])
    detect((init, predict))
    assert capsys.readouterr().out.startswith(" 90.0%  bicycle  [20, 20, 100, 80]")


def test_another_kind_of_model_is_refused(detect, capsys):
    with pytest.raises(SystemExit):
        detect(linear())
    assert "is no detector" in capsys.readouterr().err

"""Draws what a Faster or Mask R-CNN finds in a photo. Needs the `image` extra.

The model takes `data`, one BGR image, and `im_info`. Its outputs are scores, boxes and classes, as BoxWithNMSLimit
gives them, and then optionally each box's mask for every class. The defaults suit the Caffe2 zoo's Mask R-CNN2Go.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

import caffe_lite
from caffe_lite.cli.photos import open_photo
from caffe_lite.runtime.predictor import Predictor

COCO = """
background, person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, stop sign,
parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack, umbrella, handbag,
tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard, surfboard,
tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier,
toothbrush
"""
MASK_OPACITY = 110  # of 255


class Detection(NamedTuple):
    score: float
    label: int
    box: tuple[int, int, int, int]  # the first and last pixels, in the photo
    mask: np.ndarray | None  # probabilities over the box


def detect(model: Predictor, photo: Image.Image, size: int, mean: list[float], threshold: float) -> list[Detection]:
    """Best first. The model sees the photo with a shorter side of `size`, or a longer one of twice that."""
    scale = min(size / min(photo.size), 2 * size / max(photo.size))
    width, height = (max(round(side * scale), 1) for side in photo.size)
    pixels = np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR))[..., ::-1] - np.float32(mean)
    # With a scale of 1 in im_info, every model gives its boxes in the resized photo.
    inputs = {"data": pixels.transpose(2, 0, 1)[None], "im_info": np.float32([[height, width, 1]])}
    scores, boxes, labels, *masks = model.run(inputs)
    found = []
    for row in np.argsort(-scores)[: np.count_nonzero(scores >= threshold)]:
        box, label = tuple(round(edge / scale) for edge in boxes[row].tolist()), int(labels[row])
        found.append(Detection(float(scores[row]), label, box, masks[0][row, label] if masks else None))
    return found


def draw(photo: Image.Image, detection: Detection, caption: str, colour: tuple[int, ...]) -> None:
    left, top, right, bottom = detection.box
    right, bottom = max(left, right), max(top, bottom)
    if detection.mask is not None:
        chances = Image.fromarray(detection.mask).resize(
            (right - left + 1, bottom - top + 1), Image.Resampling.BILINEAR
        )
        photo.paste(colour, (left, top), Image.fromarray(np.uint8(MASK_OPACITY) * (np.asarray(chances) > 0.5)))
    pen, unit = ImageDraw.Draw(photo), max(min(photo.size) // 250, 1)
    pen.rectangle((left, top, right, bottom), outline=colour, width=unit)
    corner, font_size = (left + 2 * unit, top + unit), 4 + 6 * unit
    pen.text(corner, caption, colour, font_size=font_size, stroke_width=unit, stroke_fill="black")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with the two nets")
    parser.add_argument("photo", type=Path)
    parser.add_argument("--output", type=Path, default=Path("detections.png"), help="default: detections.png")
    parser.add_argument("--threshold", type=float, default=0.7, help="the lowest score to draw (default: 0.7)")
    parser.add_argument("--size", type=int, default=320, help="the shorter side that the model sees (default: 320)")
    parser.add_argument("--mean", type=float, nargs=3, default=[0, 0, 0], metavar=("B", "G", "R"), help="to subtract")
    parser.add_argument("--labels", type=Path, help="a class's name on each line, from 0 (default: those of COCO)")
    options = parser.parse_args()
    if options.size < 1:
        parser.error("--size must be positive")
    try:
        names = options.labels.read_text("utf-8-sig").splitlines() if options.labels else COCO.split(",")
        photo = open_photo(options.photo)
        model = caffe_lite.load(options.model)
        if not any("im_info" in operator.input for operator in model.net.op) or len(model.output_names) < 3:
            parser.error(f"{options.model} is no detector: it must take im_info, and give scores, boxes and classes")
        for rank, found in enumerate(detect(model, photo, options.size, options.mean, options.threshold)):
            name = names[found.label].strip() if found.label < len(names) else f"class {found.label}"
            print(f"{found.score:6.1%}  {name}  {list(found.box)}")
            colour = ImageColor.getrgb(f"hsv({(120 + 137 * rank) % 360},80%,100%)")
            draw(photo, found, f"{name} {found.score:.0%}", colour)
        photo.save(options.output)
    except (OSError, ValueError, RuntimeError) as error:
        parser.error(str(error))
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()

"""Preprocessing is within two grey levels of OpenCV's."""

import numpy as np
import pytest

from lite import Preprocess
from lite.ops.frames import FORMATS
from tests.support.frames import preprocessed, random_frame

pytestmark = pytest.mark.slow


def as_rgb(frame, name):
    import cv2

    codes = {"grey": "GRAY2RGB", **{each: f"YUV2RGB_{each}" for each in ("nv12", "nv21", "i420")}}
    return (
        frame
        if name == "rgb"
        else cv2.cvtColor(frame, getattr(cv2, f"COLOR_{codes.get(name, f'{name}2RGB').upper()}"))
    )


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (448, 448), (34, 50)])
def test_convert_resize_and_normalize(name, width, height):
    import cv2

    frame, mean, scale = random_frame(name, width, height), (124, 116, 104), (0.017, 0.018, 0.019)
    found = preprocessed(frame, Preprocess(name, mean=mean, scale=scale), (3, 224, 224))
    expected = cv2.resize(as_rgb(frame, name), (224, 224))
    assert np.abs(found.transpose(1, 2, 0) / scale + mean - expected).max() <= 2


@pytest.mark.parametrize("name", ["nv12", "i420", "bgra"])
@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_crop_rotate_letterbox_and_swap(name, rotate, isa):
    import cv2

    frame = random_frame(name, 320, 240)
    settings = Preprocess(
        name, crop=(11, 7, 300, 150), rotate=rotate, resize="letterbox", channels="bgr", pad_value=114
    )
    found = preprocessed(frame, settings, (128, 128, 3), "uint8")
    image = as_rgb(frame, name)[7:157, 11:311, ::-1]
    if rotate:
        image = cv2.rotate(
            image,
            {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}[rotate],
        )
    size, borders = ((64, 128), (0, 0, 32, 32)) if rotate % 180 else ((128, 64), (32, 32, 0, 0))
    expected = cv2.copyMakeBorder(cv2.resize(image, size), *borders, cv2.BORDER_CONSTANT, value=(114,) * 3)
    assert np.abs(found.astype(int) - expected).max() <= 2


@pytest.mark.parametrize("name", ["bgr", "nv21", "grey"])
def test_one_channel(name):
    import cv2

    frame = random_frame(name, 100, 60)
    expected = cv2.resize(cv2.cvtColor(as_rgb(frame, name), cv2.COLOR_RGB2GRAY), (28, 28))
    assert np.abs(preprocessed(frame, Preprocess(name), (1, 28, 28))[0] - expected).max() <= 2


def test_full_range():
    import cv2

    frame = random_frame("nv21", 64, 48)
    chroma = frame[48:].reshape(24, 32, 2).repeat(2, 0).repeat(2, 1)
    expected = cv2.cvtColor(np.dstack([frame[:48], chroma]), cv2.COLOR_YCrCb2RGB)
    assert np.abs(preprocessed(frame, Preprocess("nv21", full_range=True), (48, 64, 3)) - expected).max() <= 1

"""Camera frames, and a model that gives back the image that it is fed."""

import numpy as np

import lite
from lite.ops.frames import PIXEL_BYTES, YUV
from tests.support.graphs import build


def random_frame(name, width, height, seed=0):
    """As OpenCV holds one. Noise is the hardest picture: most YUV pixels are outside RGB's gamut."""
    pixel = PIXEL_BYTES[name]
    shape = (height * 3 // 2 if name in YUV else height, width, *[pixel] * (pixel > 1))
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def mirror(shape, dtype="float32"):
    sizes = [1 if isinstance(size, str) else size for size in shape]
    model = build(lambda b, image: b.op("identity", image), {"image": np.zeros(sizes, dtype)})
    return lite.convert(model.to_bytes(), input_shapes={"image": shape})


def preprocessed(frame, settings, shape, dtype="float32"):
    with lite.LiteSession(lite.with_preprocess(mirror((1, *shape), dtype), settings)) as session:
        return session.run(frame[None])["y0"][0]

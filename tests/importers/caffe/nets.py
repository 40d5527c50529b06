"""Writes small Caffe models, with an encoder that shares nothing with the importer."""

import numpy as np

import lite


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def blob_shape(shape):
    return field(1, b"".join(map(_varint, shape)))


def blob(array, old=False):
    array = np.asarray(array, "<f4")
    sizes = (1,) * (4 - array.ndim) + array.shape
    shape = b"".join(map(field, range(1, 5), sizes)) if old else field(7, blob_shape(array.shape))
    return shape + field(5, array.tobytes())


def stored_layer(name, blobs=(), kind="Any", bottoms="", tops="", settings=b""):
    ends = [*(field(3, each) for each in bottoms.split()), *(field(4, each) for each in tops.split())]
    weights = [field(7, each if isinstance(each, bytes) else blob(each)) for each in blobs]
    return field(100, b"".join([field(1, name), field(2, kind), *ends, *weights, settings]))


def caffemodel(weights, old=False):
    def old_layer(name, blobs):
        return field(2, field(4, name) + b"".join(field(6, blob(each, old)) for each in blobs))

    return field(1, "net") + b"".join(map(old_layer if old else stored_layer, weights, weights.values()))


def layer(kind, settings="", bottoms="x", tops="y", name="it"):
    ends = [*(f'bottom: "{each}"' for each in bottoms.split()), *(f'top: "{each}"' for each in tops.split())]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(ends)} {settings} }}\n'


def inputs(**shapes):
    return "".join(
        f'input: "{name}" input_shape {{ dim: {list(shape)} }}\n' for name, shape in shapes.items()
    )


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def converted(text, weights=None, **options):
    return lite.convert(text.encode(), weights=caffemodel(weights) if weights else None, **options)


def run(layers, weights=None, **feeds):
    """Declares other sizes than it feeds, so that each case also shows that none is baked in.

    That is the batch, and the sides of images too where no weight could depend on them.
    """
    declared, free = {}, {}
    for name, x in feeds.items():
        axes = [0, 2, 3] if x.ndim == 4 and not any((weights or {}).values()) else [0]
        changed = [axis in axes and (size > 1 or axis == 0) for axis, size in enumerate(x.shape)]
        declared[name] = [size * (1 + is_changed) for size, is_changed in zip(x.shape, changed)]
        free[name] = [f"n{size}" if is_changed else size for size, is_changed in zip(x.shape, changed)]
    return results(converted(inputs(**declared) + layers, weights, input_shapes=free), feeds)


def results(model, feeds):
    with lite.LiteSession(model.to_bytes(), lite.Context(threads=1)) as session:
        return session.run(feeds)

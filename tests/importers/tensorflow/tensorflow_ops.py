"""Functions that use each op, and their inputs."""

import inspect

import numpy as np
import tensorflow as tf
from tensorflow_arrays import floats, ints, weight

raw, v1 = tf.raw_ops, tf.compat.v1


def elementwise(x, y):
    unary = (
        "Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Neg Reciprocal Relu Relu6 Selu Sigmoid "
    )
    unary += "Sign Sin Sinh Softplus Softsign Tan Tanh Square Round Rint IsFinite IsNan IsInf ZerosLike "
    unary += "OnesLike Softmax LogSoftmax LeakyRelu StopGradient L2Loss"
    binary = "Add AddV2 Sub Mul RealDiv Maximum Minimum Less LessEqual Greater GreaterEqual Equal NotEqual "
    binary += "SquaredDifference FloorDiv FloorMod Mod DivNoNan MulNoNan Xdivy Atan2"
    whole = "FloorDiv FloorMod TruncateDiv TruncateMod Div BitwiseAnd BitwiseOr BitwiseXor"
    i, j, part = tf.cast(x * 9, tf.int32), tf.constant([3, -2, 5, -4]), tf.tanh(x) * 0.9

    def each(names, *inputs):
        ops = [getattr(raw, name) for name in names.split()]
        return [op(**dict(zip(inspect.signature(op).parameters, inputs))) for op in ops]

    return [
        *each(unary, x * 3),
        *each("Log Log1p Sqrt Rsqrt Acosh", abs(x) + 1),
        *each("Asin Acos Atanh", part),
        *each(binary, x, y),
        *each(whole, i, j),
        *each("DivNoNan MulNoNan", x, tf.nn.relu(y)),
        *each("LogicalAnd LogicalOr", x > 0, y > 0),
        *each("LeftShift RightShift", abs(i), abs(j)),
        *(abs(x) ** y, tf.add_n([x, x, x]), tf.clip_by_value(x, -0.5, 0.2), tf.where(x > 0, x, y), ~(x > 0)),
        *(v1.where(x[:, 0] > 0, x, -x), tf.nn.gelu(x), *tf.identity_n([x, y]), ~i, tf.math.xlogy(x, abs(y))),
    ]


def convolutions(x):
    nn, batch = tf.nn, tf.shape(x)[0]
    return [
        nn.bias_add(nn.conv2d(x, weight(3, 2, 4, 5), 2, "SAME"), weight(5)),
        nn.conv2d(x, weight(3, 3, 4, 5), 1, "VALID", dilations=2),
        nn.conv2d(x, weight(3, 3, 2, 6), [1, 2], [[0, 0], [1, 2], [0, 3], [0, 0]]),
        nn.depthwise_conv2d(x, weight(3, 3, 4, 2), [1, 2, 2, 1], "SAME"),
        nn.atrous_conv2d(x, weight(3, 3, 4, 2), 2, "SAME"),
        nn.conv1d(x[:, 0], weight(3, 4, 2), 2, "SAME"),
        nn.conv2d_transpose(x, weight(3, 3, 2, 4), [batch, 17, 16, 2], 2, "SAME"),
        nn.conv2d_transpose(x, weight(3, 3, 2, 4), [batch, 20, 17, 2], 2, "VALID"),
        nn.depthwise_conv2d_backprop_input([2, 18, 15, 2], weight(3, 3, 2, 2), x, [1, 2, 2, 1], "SAME"),
    ]


def volumes(x):
    return [
        tf.nn.conv3d(x, weight(2, 3, 3, 2, 3), [1, 2, 1, 2, 1], "SAME"),
        tf.nn.conv3d_transpose(x, weight(3, 3, 2, 3, 2), [2, 8, 9, 12, 3], 2, "SAME"),
        tf.nn.conv3d_transpose(x, weight(3, 3, 2, 3, 2), [2, 10, 11, 13, 3], 2, "VALID"),
        tf.nn.max_pool3d(x, 2, 2, "SAME"),
        tf.nn.avg_pool3d(x, 3, 2, "SAME"),
    ]


def pools_and_norms(x):
    vectors = {"scale": weight(4), "offset": weight(4), "mean": weight(4), "variance": abs(floats(4))}
    norms = raw.FusedBatchNorm, raw.FusedBatchNormV2, raw.FusedBatchNormV3
    return [
        tf.nn.max_pool2d(x, 3, 2, "SAME"),
        tf.nn.avg_pool2d(x, 3, 2, "SAME"),
        tf.nn.avg_pool2d(x, [2, 3], 1, "VALID"),
        raw.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 2, 1, 1], padding="VALID"),
        *(norm(x=x, **vectors, is_training=False)[0] for norm in norms),
        v1.nn.fused_batch_norm(x, weight(4), weight(4))[0],
        tf.nn.lrn(x, 1, 2.0, 0.3, 0.7),
        tf.nn.depth_to_space(x, 2),
        tf.nn.space_to_depth(x[:, :8], 2),
        tf.batch_to_space(tf.space_to_batch(x, [2, 3], [[1, 0], [2, 2]]) + 1, [2, 3], [[0, 1], [1, 0]]),
    ]


def resizes(x):
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    ops = raw.ResizeBilinear, raw.ResizeNearestNeighbor, raw.ResizeBicubic
    boxes = np.float32([[0, 0, 1, 1], [0.2, -0.3, 0.9, 0.6], [0.8, 0.9, 0.1, 1.2]])
    return [
        *(op(images=x, size=size, **mode) for op in ops for mode in modes for size in ([17, 5], [1, 12])),
        tf.image.resize(x, tf.shape(x)[1:3] * 2),
        tf.image.crop_and_resize(x, boxes, [0, 1, 1], [5, 4], extrapolation_value=7),
        tf.image.crop_and_resize(x, boxes, [1, 0, 1], [1, 3], method="nearest"),
    ]


def slices(x, i):
    return [
        *(x[1], x[:, -1], x[..., 1:3], x[None, ..., None, 2], x[::-1, 1::2], x[:, 5:1:-2], x[:, -20::-1]),
        *(x[i[0], i[1] :], x[:, : i[1], None], x[0, ..., 1, :], x[:, 7:2]),
        *(tf.slice(x, [0, 2, 1, 0], [-1, 3, -1, 2]), tf.slice(x, [0, i[1], 0, 0], [1, -1, i[1], 2])),
        *(*tf.split(x, 2, -1), *tf.split(x, [2, -1, 3], 1), *tf.unstack(x, axis=3)),
        *(tf.reverse(x, [1, -1]), tf.roll(x, [2, -3], [1, 2]), tf.reverse_sequence(x, [3, 8], 2, 0)),
        raw.TensorStridedSliceUpdate(input=x, begin=[0, 1], end=[1, 6], strides=[1, 2], value=x[1:, :3]),
    ]


def shapes(x):
    size, pads = tf.shape(x), [[0, 0], [2, 1], [0, 3], [1, 0]]
    return [
        *(size, tf.size(x), raw.Rank(input=x), *tf.shape_n([x, x[0]], tf.int64), tf.fill(size[:2], 2.5)),
        *(tf.reshape(x, [size[0], -1]), tf.reshape(x, [size[0] * size[1] // 2, -1]), tf.transpose(x)),
        *(tf.squeeze(x[:, :1], 1), tf.squeeze(x[0, :1]), tf.expand_dims(x, -2), tf.tile(x, [2, 1, 1, 3])),
        *(tf.stack([x, -x], 2), tf.concat([x, x[:, :2]], -3), tf.broadcast_to(x[0, 0, 0], size)),
        *(tf.range(size[0], 20, 3), tf.range(0.5, 3.0, 0.75), raw.LinSpace(start=0.0, stop=2.0, num=size[0])),
        *(tf.pad(x, pads), tf.pad(x, pads, constant_values=3), tf.pad(x, pads, "REFLECT")),
        *(tf.pad(x, pads, "SYMMETRIC"), tf.broadcast_dynamic_shape(size, [1, 1]), tf.ones([1 << 23])[-2:]),
        *(tf.math.invert_permutation([2, 0, 1]), v1.placeholder_with_default(2.0, []) * x),
        *(tf.constant([1.5, 2], tf.float16, [2]), tf.constant([True, False]), tf.constant(3, tf.uint8, [2])),
    ]


def gathers(x, i):
    pairs, rows = tf.stack([i % 2, i], 1), x[:, :3, 0, 0]
    scatters = "update add sub max min"
    return [
        *(tf.gather(x, i, axis=2), tf.gather(x, [i, i], axis=2, batch_dims=1), tf.gather_nd(x, pairs)),
        *(tf.gather(x, [i, i], batch_dims=1), tf.scatter_nd(pairs, rows[0], [2, 5]), tf.where(x > 1)),
        *(getattr(tf, f"tensor_scatter_nd_{how}")(x, pairs, x[0, :3]) for how in scatters.split()),
        *(tf.one_hot(i - 1, 3, axis=0), tf.boolean_mask(x, x > 0), *tf.unique_with_counts(i % 2)),
        tf.linalg.band_part(x, 1, -1),
        raw.SparseToDense(sparse_indices=[[0, 1]], output_shape=[2, 3], sparse_values=i[0], default_value=7),
    ]


def reductions(x, i):
    kinds = tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod
    segments = tf.math.unsorted_segment_sum, tf.math.unsorted_segment_max, tf.math.unsorted_segment_prod
    return [
        *(
            reduce(x, axes, keeps)
            for reduce in kinds
            for axes, keeps in (([1, -1], True), (0, False), ([], False))
        ),
        *(tf.reduce_any(x > 2, 1), tf.reduce_all(x > -2, 2), tf.reduce_sum(x), tf.reduce_logsumexp(x, 1)),
        *(tf.argmax(x, 1), tf.argmin(x, -1, tf.int32), *tf.math.top_k(x, 2), tf.sort(x), tf.reduce_sum(i)),
        *(tf.cumsum(x, 1), tf.cumsum(x, 2, True, True), tf.math.reduce_euclidean_norm(x, 1)),
        *(segment(x[0, :3], i - 1, 4) for segment in segments),
        *(tf.math.segment_sum(x[0, :3], [0, 0, 2]), tf.math.segment_mean(x[0, :3], [0, 0, 2])),
        tf.matmul(x[0, 0], weight(3, 8), transpose_a=True, transpose_b=True),
        *(tf.matmul(x, x, adjoint_b=True), tf.einsum("abcd,de->aebc", x, weight(4, 3))),
    ]


def suppression(x):
    corners, scores = tf.sigmoid(tf.reshape(x, [-1, 4])[:72]), tf.sigmoid(tf.reshape(x, [-1])[-72:])
    common = {"boxes": corners, "scores": scores, "max_output_size": 40, "iou_threshold": 0.3}
    limited = common | {"score_threshold": 0.5}
    sets = tf.reshape(tf.concat([corners[:, :2], corners[:, :2] + 0.4], 1), [2, 12, 3, 4])
    classes = tf.reshape(scores, [2, 12, 3])
    return [
        *(raw.NonMaxSuppression(**common), raw.NonMaxSuppressionV2(**common)),
        *(
            raw.NonMaxSuppressionV3(**limited),
            *raw.NonMaxSuppressionV4(**limited, pad_to_max_output_size=True),
        ),
        *raw.NonMaxSuppressionV5(**limited, soft_nms_sigma=0.0),
        *raw.NonMaxSuppressionV5(**limited, soft_nms_sigma=0.5, pad_to_max_output_size=True),
        *tf.image.combined_non_max_suppression(sets, classes, 3, 20, 0.3, 0.4),
        *tf.image.combined_non_max_suppression(sets[:, :, :1], classes, 2, 9, 0.3, 0.2, True, False),
    ]


def grids(x):
    fake, bytes_ = tf.quantization, tf.constant(np.uint8([0, 7, 200, 255]), tf.quint8)
    return [
        fake.fake_quant_with_min_max_args(x, -1.1, 2.0),
        fake.fake_quant_with_min_max_vars(x, -1.3, 1.0, narrow_range=True),
        fake.fake_quant_with_min_max_vars(x, 0.2, 1.0, num_bits=4),
        fake.fake_quant_with_min_max_vars_per_channel(x, [-1, -2, 0, 0], [1, 0.5, 3, 0]),
        *(fake.dequantize(bytes_, -1.3, 2.0, mode) for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")),
    ]


def fused_cells(x):
    state, steps = tf.tanh(x[:, 0, :3, 0]), tf.transpose(x[:, :, 0], [1, 0, 2])
    given = {"cs_prev": state, "h_prev": -state, "w": weight(7, 12), "b": weight(12)}
    given |= {name: weight(3) for name in ("wci", "wcf", "wco")}
    return [
        *raw.LSTMBlockCell(x=steps[0], **given, use_peephole=True, cell_clip=0.5),
        *raw.BlockLSTM(seq_len_max=6, x=steps, **given)[1::5],
        *raw.BlockLSTMV2(seq_len_max=9, x=steps, **given, use_peephole=True),
    ]


def partitions(x, i):
    kept = tf.floor(1 + tf.random.uniform(tf.shape(x)))
    return [
        *tf.dynamic_partition(x[0, :3], i % 2, 3),
        tf.dynamic_stitch([i, [[2]]], [x[0, :3], x[1:, :1]]),
        *raw.ListDiff(x=[0, 2, 3, 5], y=i),
        tf.transpose(x, tf.concat([raw.ListDiff(x=tf.range(4), y=[1])[0], [1]], 0)),
        *(
            tf.image.extract_patches(x, [1, 3, 2, 1], [1, 2, 3, 1], [1, 1, 2, 1], p)
            for p in ("SAME", "VALID")
        ),
        x * kept,
    ]


def spectra(x):
    spectrum = tf.signal.stft(tf.reshape(x, [2, 288]), 50, 20)
    power = raw.AudioSpectrogram(
        input=tf.reshape(x, [288, 2]), window_size=100, stride=40, magnitude_squared=True
    )
    cepstrum = raw.Mfcc(spectrogram=power, sample_rate=16000, filterbank_channel_count=14)
    return [tf.abs(spectrum), tf.math.real(spectrum), tf.math.imag(spectrum), power, cepstrum]


def lists(x, i):
    typed = {"element_shape": [4], "element_dtype": tf.float32}
    stack = raw.EmptyTensorList(max_num_elements=-1, **typed)
    for row in x[0], x[1], x[2]:
        stack = raw.TensorListPushBack(input_handle=stack, tensor=row)
    stack, last = raw.TensorListPopBack(input_handle=stack, **typed)
    stack = raw.TensorListResize(input_handle=stack, size=i[1])
    unwritten = raw.TensorListReserve(num_elements=2, **typed)
    return [last, *(raw.TensorListStack(input_handle=each, **typed) for each in (stack, unwritten))]


IMAGE, INDICES = floats(2, 9, 8, 4), ints(1, 3, 0)
OPS = {
    elementwise: (floats(3, 4), floats(4)),
    lists: (floats(3, 4), INDICES),
    fused_cells: (IMAGE,),
    volumes: (floats(2, 4, 5, 6, 2),),
    **dict.fromkeys([convolutions, pools_and_norms, resizes, shapes, suppression, grids, spectra], (IMAGE,)),
    **dict.fromkeys([slices, gathers, reductions, partitions], (IMAGE, INDICES)),
}

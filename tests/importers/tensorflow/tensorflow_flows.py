"""Functions with control flow, and inputs that take each way through them."""

import tensorflow as tf
from tensorflow_arrays import floats, ints, weight


def branches(x, i):
    w, flag = weight(4, 4), i[0] > 0
    first = tf.cond(flag, lambda: x @ w, lambda: x[:1] - 1)
    second = tf.cond(flag, lambda: tf.cond(i[1] > 2, lambda: first * 2, lambda: -first), lambda: first + 3)
    cases = [lambda: x + 1, lambda: x * 2, lambda: tf.zeros([1, 4])]
    with tf.control_dependencies([tf.debugging.assert_greater(i[1], -5)]):
        return [
            second + 0,
            *tf.cond(i[1] > 2, lambda: (x, 1), lambda: (-x, 2)),
            tf.switch_case(i[1] - 1, cases),
        ]


def loops(x, i):
    w = weight(4, 4)

    def outer(turn, y):
        _, y = tf.while_loop(lambda k, _: k < turn, lambda k, z: (k + 1, tf.tanh(z @ w)), (0, y))
        return turn + 1, tf.cond(turn % 2 > 0, lambda: y + x, lambda: y * 0.5)

    def growing():
        shape = [tf.TensorShape([None, 4])]
        return tf.while_loop(lambda y: tf.shape(y)[0] < 9, lambda y: [tf.concat([y, x], 0)], [x], shape)[0]

    return [*tf.while_loop(lambda turn, _: turn < i[1], outer, (0, x)), tf.cond(i[0] > 0, growing, lambda: x)]


def arrays(x, i):
    w, grown = weight(4, 4), tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False)
    _, grown = tf.while_loop(lambda k, _: k <= i[1], lambda k, a: (k + 1, a.write(k, x[0] * 2)), (0, grown))
    return [
        tf.map_fn(lambda row: tf.map_fn(tf.sin, row), x),
        tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(w, state) + row), x, reverse=True),
        *(grown.stack(), grown.size(), grown.read(0)),
        tf.TensorArray(tf.float32, 3).scatter([2, 0, 1], x).gather([0, 2]),
    ]


def ragged_arrays(x, i):
    def turn(k, array):
        return k + 1, tf.cond(k > 0, lambda: array.write(2 - k, x[:k]), lambda: array.write(2, x[1:] * 3))

    empty = tf.TensorArray(tf.float32, 3, infer_shape=False, clear_after_read=False)
    _, array = tf.while_loop(lambda k, _: k < 3, turn, (0, empty))
    return [array.concat(), array.read(i[0])]


def calls(x, i):
    inner = tf.function(lambda y: (tf.math.top_k(y, 2)[1], tf.split(y, 2, 1)[1] @ weight(2, 3)))
    return list(tf.function(lambda y: inner(y + 1))(x))


FLOWS = [branches, loops, arrays, ragged_arrays, calls]
FLOW_FEEDS = [(floats(3, 4), ints(*i)) for i in ((1, 3), (0, 0), (1, 2), (0, 1))]

"""Models with control flow. Each comes with the feeds to try, and whether it should be one program."""

import numpy as np

from tests.support.nets import Fed, Net, noise

YES, NO = Fed(np.array(True)), Fed(np.array(False))


def count(n):
    return Fed(np.array(n, np.int64))


def branch(then, otherwise):
    return f"If <then_branch = t () => (t) {{ {then} }}, else_branch = e () => (e) {{ {otherwise} }}> "


def loop(carried, results, body):
    return f"Loop <body = b (int64 i, bool go, {carried}) => ({results}) {{ {body} }}> "


def scan(state, results, body, settings="num_scan_inputs = 1"):
    return f"Scan <{settings}, body = b ({state}) => ({results}) {{ {body} }}> "


LAYERS = branch("m = MatMul(x, w) t = Relu(m)", "e = Tanh(x)")
DOUBLING = loop("a", "on, next", "on = Identity(go) next = Add(a, a)")
UNTIL_LARGE = "next = Add(a, a) m = Abs(next) top = ReduceMax<keepdims=0>(m) on = Less(top, bound)"
RECURRENCE = scan("h, row", "next, out", "m = MatMul(h, w) s = Add(m, row) next = Tanh(s) out = Neg(next)")
IS_ODD = "h = Div(i, two) d = Mul(h, two) odd = Less(d, i)"
INNER_IF = "If <then_branch = u () => (u) { u = Neg(a) }, else_branch = v () => (v) { v = Add(a, x) }> (odd)"

# With stable shapes, these run inside one program.
STABLE = [
    *(Net(f"y = {LAYERS}(c)", c=c, x=("N", 4), w=noise(4, 4)) for c in (YES, NO)),
    Net(f"k = {LAYERS}(c); y = Add(k, x)", c=YES, x=("N", 4), w=noise(4, 4)),
    Net(f"y = {branch('t = Identity(x)', 'e = Identity(w)')}(c)", c=NO, x=(3,), w=noise(3)),
    Net(
        f"y = {branch('k = Conv<pads=[1,1,1,1]>(x, w) t = Relu(k)', 'e = Neg(x)')}(c)",
        c=YES,
        x=("N", 3, "H", "W"),
        w=noise(3, 3, 3, 3),
    ),
    Net(
        f"s = Shape(x); n = Gather(s, zero); c = Less(n, three); y = {LAYERS}(c)",
        x=("N", 4),
        w=noise(4, 4),
        zero=0,
        three=3,
    ),
    *(Net(f"y = {DOUBLING}(n, c, x)", n=count(n), c=YES, x=("N", 3)) for n in (0, 1, 5)),
    Net(f"y = {DOUBLING}(n, c, x)", n=count(5), c=NO, x=(3,)),
    Net(f'y = {loop("a", "on, next", UNTIL_LARGE)}("", c, x)', c=YES, x=("N", 3), bound=100.0),
    Net(
        f"y0, y1 = {loop('a, b', 'on, p, q', 'on = Identity(go) p = Identity(b) q = Add(a, b)')}(n, c, x, z)",
        n=count(7),
        c=YES,
        x=(4,),
        z=(4,),
    ),
    Net(
        "y = "
        + loop(
            "a",
            "on, next",
            f"on = Identity(go) {IS_ODD} next = {INNER_IF}",
        )
        + "(n, c, x)",
        n=count(6),
        c=YES,
        x=("N", 3),
        two=2,
    ),
    Net(f"y0, y1 = {RECURRENCE}(h0, x)", h0=("N", 4), x=("S", "N", 4), w=noise(4, 4)),
    Net(
        "y0, y1 = "
        + scan(
            "h, p, q",
            "next, out",
            "s = Mul(p, q) next = Add(h, s) out = Identity(next)",
            "num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0], "
            "scan_output_axes = [-1], scan_output_directions = [1]",
        )
        + "(h0, x, z)",
        h0=(3,),
        x=(3, "S"),
        z=("S", 3),
    ),
]

GROWING = loop("a", "on, next", "on = Identity(go) next = Concat<axis=0>(a, x)")
ONE_OR_TWO = branch("t = Concat<axis=0>(x, x)", "e = MatMul(x, w)")

# These are cut into pieces, since some shape depends on data.
DYNAMIC = [
    Net("m = MatMul(x, x); y = NonZero(m)", x=(2, 2)),
    Net("y = Reshape(x, s)", x=(2, 6), s=Fed(np.array([3, -1]))),
    Net("r = Range(zero, n, one); y = Gather(x, r)", x=(6, 2), n=count(4), zero=0, one=1),
    Net("r = Range(zero, n, one); y = Gather(x, r)", x=(6, 2), n=count(0), zero=0, one=1),
    Net(
        "p = Less(zero, x); f = Cast<to=1>(p); t = ReduceSum(f); n = Cast<to=7>(t); "
        "k = Slice(x, start, n); m = Mul(k, k); y0 = Softmax(m); y1 = Shape(k)",
        x=(100,),
        zero=0.0,
        start=[0],
    ),
    Net(
        "v = Transpose(w); k = Slice(x, start, n); m = MatMul(k, v); "
        "s = Shape(m); y = Expand(b, s); y1 = Relu(m)",
        x=("S", 4),
        n=Fed(np.array([3])),
        start=[0],
        w=noise(6, 4),
        b=noise(6),
    ),
    *(Net(f"k = {ONE_OR_TWO}(c); y = Relu(k)", c=c, x=("N", 4), w=noise(4, 4)) for c in (YES, NO)),
    *(Net(f"y = {GROWING}(n, c, x)", n=count(n), c=YES, x=(2, 3)) for n in (0, 3)),
    Net(f'y0, y1 = {loop("a", "on, next, top", UNTIL_LARGE)}("", c, x)', c=YES, x=("N", 3), bound=100.0),
    Net(
        "y = "
        + loop("a", "on, next", f"on = Identity(go) k = {ONE_OR_TWO}(go) s = ReduceSum(k) next = Add(a, s)")
        + "(n, c, x)",
        n=count(3),
        c=YES,
        x=("N", 4),
        w=noise(4, 4),
    ),
]

ENDLESS = {
    "stable": Net(
        f"y = {loop('a', 'on, next', 'on = Identity(go) next = Tanh(a)')}(n, c, x)", n=count(2), c=YES, x=(3,)
    ),
    "dynamic": Net(
        f"y = {loop('a', 'on, next', 'on = Identity(go) next = Slice(x, start, end)')}(n, c, x)",
        n=count(2),
        c=YES,
        x=(3,),
        start=[0],
        end=Fed(np.array([2])),
    ),
}

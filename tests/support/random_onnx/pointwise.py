"""Recipes for elementwise ops and reductions."""

from tests.support.random_onnx.draft import ANY, FLOAT, INDEX, NUMBER, REAL, SIGNED, element, need, recipe


@recipe("Neg Abs Relu Identity")
def _exact(d, op):
    d.add(op, d.pick(NUMBER))


@recipe("Floor Ceil Round Sign")
def _stepped(d, op):
    d.add(op, d.pick(SIGNED, exact=True))


@recipe("Sigmoid Tanh Erf Exp Sin Cos Atan Sinh Asinh Softplus Softsign Selu HardSwish Mish Gelu")
def _smooth(d, op):
    d.add(op, d.pick(FLOAT), rounds=True)


@recipe("LeakyRelu Elu Celu HardSigmoid ThresholdedRelu")
def _with_alpha(d, op):
    d.add(op, d.pick(FLOAT, exact=op == "ThresholdedRelu"), rounds=True, alpha=d.one_of(0.25, 1.0, 1.5))


def _positive(d, x):
    return d.add("Add", d.add("Abs", x), d.constant(1, x.dtype))


@recipe("Sqrt Log Reciprocal")
def _of_positive(d, op):
    d.add(op, _positive(d, d.pick(REAL)), rounds=True)


@recipe("Add Sub Mul Max Min Sum")
def _arithmetic(d, op):
    x = d.pick(NUMBER)
    d.add(op, *d.rng.sample([x, d.partner(x) if d.maybe(0.8) else d.constant(d.one_of(0, 1), x.dtype)], 2))


@recipe("Mean PRelu")
def _real_pair(d, op):
    x = d.pick(FLOAT)
    d.add(op, x, d.partner(x, x.dtype) if op == "PRelu" else x)


@recipe("Div Mod")
def _quotient(d, op):
    x = d.pick(SIGNED if op == "Div" else (*FLOAT, *INDEX), exact=op == "Mod")
    divisor = _positive(d, d.partner(x, exact=op == "Mod")) if d.maybe() else d.constant(-3, x.dtype)
    attributes = {"fmod": int(x.dtype in FLOAT or d.maybe())} if op == "Mod" else {}
    d.add(op, x, divisor, rounds=True, **attributes)


@recipe("Pow")
def _power(d, op):
    x, exponent = d.pick(SIGNED), d.one_of(0, 1, 2, 3, 0.5, -1.5)
    need(x.dtype in REAL or isinstance(exponent, int))
    base = x if isinstance(exponent, int) else _positive(d, x)
    d.add(op, base, d.constant(exponent, x.dtype), rounds=True)


@recipe("Equal Less Greater LessOrEqual GreaterOrEqual")
def _comparison(d, op):
    x = d.pick(exact=True)
    d.add(op, x, d.partner(x, exact=True))


def condition(d):
    x = d.pick(exact=True)
    return x if x.dtype == "bool" else d.add("Greater", x, d.partner(x, x.dtype))


@recipe("And Or Xor Not")
def _logic(d, op):
    x = condition(d)
    d.add(op, x, *[] if op == "Not" else [d.partner(x)])


@recipe("Where")
def _where(d, op):
    x = d.pick()
    d.add(op, condition(d) if d.maybe() else d.partner(x, "bool"), x, d.partner(x))


@recipe("Clip")
def _clip(d, op):
    x = d.pick(NUMBER)
    if d.opset < 11:
        d.add(op, x, min=-0.5, max=1.0)
    else:
        d.add(op, x, *(d.constant(bound, x.dtype) if d.maybe(0.7) else None for bound in (0, 2)))


@recipe("Cast CastLike")
def _cast(d, op):
    x, like = d.pick(), d.weight([], d.one_of(*ANY))
    need(x.is_exact or like.dtype in REAL)
    need(like.dtype != "uint8" or x.dtype in ("bool", *INDEX))  # a negative float has no unsigned form
    if op == "Cast":
        d.add(op, x, to=element(like.dtype))
    else:
        d.add(op, x, like)


@recipe("ReduceSum ReduceMax ReduceMin ReduceL1 ReduceSumSquare ReduceMean ReduceL2 ReduceLogSumExp")
def _reduce(d, op):
    rounds = op in ("ReduceMean", "ReduceL2", "ReduceLogSumExp")
    x = d.pick(FLOAT if rounds else SIGNED)
    axes = d.since(13 if op == "ReduceSum" else 18, axes=d.axes(x.rank)) if d.maybe(0.8) else {}
    d.add(op, x, rounds=rounds, keepdims=d.one_of(0, 1), **axes)


@recipe("ReduceProd")
def _product(d, op):
    x = d.pick(SIGNED)
    axis = d.axis(x.rank)
    fixed = d.add("Gather", x, d.constant([0, x.least(axis) - 1, 0]), axis=axis)  # Lite needs the count
    d.add(op, fixed, rounds=True, keepdims=d.one_of(0, 1), **d.since(18, axes=[axis]))


@recipe("ArgMax ArgMin")
def _arg(d, op):
    x, last = d.pick(SIGNED, exact=True), {"select_last_index": d.one_of(0, 1)} if d.opset >= 12 else {}
    d.add(op, x, axis=d.axis(x.rank), keepdims=d.one_of(0, 1), **last)


@recipe("CumSum")
def _cumulative_sum(d, op):
    x = d.pick(SIGNED)
    d.add(op, x, d.constant(d.axis(x.rank)), exclusive=d.one_of(0, 1), reverse=d.one_of(0, 1))


@recipe("TopK")
def _top(d, op):
    x = d.pick(SIGNED, exact=True)
    axis, side = d.axis(x.rank), {"largest": d.one_of(0, 1)} if d.opset >= 11 else {}
    d.add(op, x, d.constant([d.rng.randint(1, x.least(axis))]), axis=axis, outputs=2, **side)

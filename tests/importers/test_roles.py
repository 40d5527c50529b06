import lite
from lite.graph import Role
from tests.support.nets import Net, noise, positive


def roles(net):
    model = lite.Model.load(lite.convert(bytes(net)).to_bytes())
    return {weight.name: weight.role for weight in model.graph.weights() if weight.name}


def test_only_learned_weights_are_parameters():
    text = """literal = Constant<value=float[2,2]{1,2,3,4}>(); offset = Constant<value_floats=[1.0,2.0]>();
        a = MatMul(x, literal); b = Add(a, offset); c = Mul(b, gain); d = Add(c, epsilon);
        e = Max(d, floor); y = Reshape(e, shape)"""
    assert roles(Net(text, x=(2, 2), gain=noise(2), epsilon=1e-3, floor=noise(2), shape=[4])) == {
        **dict.fromkeys(["literal", "gain"], Role.PARAMETER),
        **dict.fromkeys(["epsilon", "floor", "shape"], Role.CONSTANT),
    }


def test_initializers_tied_by_identity_are_separate_weights():
    text = """mean = Identity(bias); variance = Identity(scale);
        y = BatchNormalization(x, scale, bias, mean, variance)"""
    net = Net(text, x=(2, 3), scale=positive(3), bias=noise(3))
    net.check()
    assert roles(net) == {
        **dict.fromkeys(["scale", "bias"], Role.PARAMETER),
        **dict.fromkeys(["mean", "variance"], Role.STATISTIC),
    }


def test_a_weight_used_twice_is_one_weight():
    net = Net("a = MatMul(x, w); y = Gemm<transB=1>(a, w)", x=(2, 3), w=noise(3, 4))
    net.check()
    assert roles(net) == {"w": Role.PARAMETER}


def test_floats_that_decide_a_shape_are_constants():
    text = "s = Shape(x); f = Cast<to=1>(s); g = Mul(f, zoom); t = Cast<to=7>(g); y = Reshape(x, t)"
    net = Net(text, x=("N", 4), zoom=[2.0, 0.5])
    net.check()
    assert roles(net) == {"zoom": Role.CONSTANT}

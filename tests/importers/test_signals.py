"""Spectra, against numpy's in float64 and against ONNX Runtime."""

import numpy as np
import pytest

import lite
from tests.support.gradients import GradientCheck
from tests.support.nets import Fed, Net, assert_same, noise

SIGNALS = [
    Net("y = DFT(x); y1 = DFT<axis=-2,inverse=1>(x)", x=("N", 8, "S", 2)),
    Net("y = DFT<onesided=1>(x); y1 = DFT(x, n)", 20, x=("N", 3, "H", 1), n=4),
    Net("y = DFT(x, n, a)", 20, x=("N", 3, "H", 2), n=Fed(np.array(8)), a=Fed(np.array(-3))),
    Net("y = STFT(x, s, w)", x=("N", 50, 1), s=3, w=noise(16)),
    Net("y = STFT<onesided=0>(x, s, , n)", x=("N", "H", 1), s=Fed(np.array(2)), n=Fed(np.array(4))),
    Net("y = STFT(x, s, w, n)", x=("N", "H"), s=1, w=(4,), n=4),
    *(
        Net("y = MelWeightMatrix(b, n, r, low, high)", b=bands, n=length, r=16000, low=low, high=7600.0)
        for bands, length, low in ((80, 400, 0.0), (8, 64, 125.0), (Fed(np.array(40)), 512, 20.0))
    ),
    *(
        Net(f"y = {name}Window(n); y1 = {name}Window<periodic=0>(n)", n=9)
        for name in ("Hann", "Hamming", "Blackman")
    ),
]


def as_complex(x):
    return x.astype(float) @ np.array([1, 1j])[: x.shape[-1]]


def assert_close(found, expected):
    """Within a few roundings of a float32, in the mean."""
    assert found.shape[:-1] == expected.shape
    assert np.linalg.norm(as_complex(found) - expected) <= 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("net", SIGNALS, ids=str)
def test_matches_onnxruntime(net):
    net.check()


# Direct, factored, prime, and with a long prime factor.
@pytest.mark.parametrize("length", [1, 2, 127, 400, 4096, 1031, 2 * 1031, 48000])
@pytest.mark.parametrize("is_free", [False, True])
def test_every_kind_of_length_is_accurate(length, is_free):
    size = "S" if is_free else length
    text = """y = DFT(x); y1 = DFT<inverse=1>(x); y2 = DFT<onesided=1>(r); s = Shape(r); n = Gather(s, one);
        y3 = DFT<inverse=1,onesided=1>(x, n)"""
    net = Net(text, 20, x=("N", size, 2), r=("N", size, 1), one=1)
    feeds = net.feeds(S=length)
    x, real = as_complex(feeds["x"]), feeds["r"][..., 0].astype(float)
    expected = np.fft.fft(x), np.fft.ifft(x), np.fft.rfft(real), np.fft.irfft(x, length)
    for found, spectrum in zip(net.session().run(feeds).values(), expected, strict=True):
        assert_close(found, spectrum)


@pytest.mark.parametrize("parts", [1, 2])
def test_long_frames(parts):
    window = np.hanning(2048).astype("f")
    net = Net("y = STFT<onesided=0>(x, s, w)", x=("N", "S", parts), s=512, w=window)
    feeds = net.feeds(S=5000)
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(feeds["x"]), 2048, axis=1)[:, ::512]
    assert_close(net.session().run(feeds)["y"], np.fft.fft(frames * window))


def test_no_signals_or_no_frames():
    net = Net("y = DFT(x); y1 = STFT(x, s, , n)", x=("N", "S", 1), s=2, n=4)
    for (batch, size), frames in {(0, 6): 2, (2, 3): 0}.items():
        found = net.session().run(net.feeds(N=batch, S=size))
        assert_same({"y1": found["y1"]}, {"y1": np.zeros((batch, frames, 3, 2), "f")})
        assert found["y"].shape == (batch, size, 2)


@pytest.mark.parametrize(
    "net",
    [
        Net("y = DFT(x, , a)", 20, x=(2, 4, 1), a=Fed(np.array(-1))),
        Net("y = STFT(x, s, , n)", x=(1, 9, 1), s=Fed(np.array(0)), n=4),
        Net("y = STFT(x, s, w, n)", x=(1, 9, 1), s=2, w=(1,), n=Fed(np.array(4))),
    ],
    ids=str,
)
def test_a_bad_setting_is_an_input_error(net):
    with pytest.raises(lite.InputError, match="'Y'"):
        net.session().run(net.feeds())


@pytest.mark.parametrize("net", [SIGNALS[0], SIGNALS[3]], ids=str)
def test_gradients(net):
    check = GradientCheck(lite.convert(bytes(net)), net.feeds())
    check.check(check.compile().run())

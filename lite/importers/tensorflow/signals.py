"""Spectra of real signals, as tf.signal makes them."""

from lite.graph import Value
from lite.graph.op import require
from lite.importers.operators.fourier import Complex, transform
from lite.importers.operators.terms import Term
from lite.importers.tensorflow.node import Call, Composite, converts


class _Spectrum(Composite):
    kind = "a complex tensor"

    def __init__(self, real: Term, imaginary: Term) -> None:
        super().__init__()
        self.parts = real.value, imaginary.value


@converts("RFFT")
def _real_transform(n: Call) -> Value:
    x, (length,) = n[0], n.entries(1)
    rows, bins = x.op("flatten", axis=x.rank - 1).padded(0, length - x.size(-1), 1), length / 2 + 1
    spectrum = transform(Complex(rows, None), length, bins)
    return _Spectrum(*(part.reshape([*x.sizes()[:-1], bins]) for part in spectrum.parts()))


@converts("Real Imag ComplexAbs")
def _part(n: Call) -> Term:
    spectrum = n.inputs[0]
    require(isinstance(spectrum, _Spectrum), "it needs a complex tensor")
    assert isinstance(spectrum, _Spectrum)
    real, imaginary = (Term(n.b, part) for part in spectrum.parts)
    if n.op == "ComplexAbs":
        return (real * real + imaginary * imaginary).op("sqrt")
    return real if n.op == "Real" else imaginary

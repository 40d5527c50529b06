"""Nets that hold ONNX Runtime's own ops."""

import numpy as np
from onnx import helper

from tests.support.nets import Fed, Net


def net(text, opset=17, **tensors):
    """As `Net`, with "ms." for the domain."""
    made = Net(text.replace("ms.", "com.microsoft."), opset, **tensors)
    made.text = text
    made.proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return made


def ints(numbers):
    return Fed(np.array(numbers, np.int32))

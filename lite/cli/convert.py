"""Converts a model to .lite or ONNX. The result is compiled first, and nothing is written if that fails."""

import argparse
import os

from lite.cli.options import add_input_shape, add_model, refuse_overwriting
from lite.cli.text import note, size_text
from lite.session.conversion import convert


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="ONNX if it ends in .onnx; default: MODEL with the extension .lite",
    )
    parser.add_argument(
        "--outputs", nargs="+", action="extend", metavar="NAME", help="cut at these tensors, or at NODE:INDEX"
    )
    add_input_shape(parser, "a number fixes a dimension and a name frees it, as in input=N,3,224,224")
    parser.add_argument("--weights", metavar="FILE", help="the second file, for a format that has one")


def run(options: argparse.Namespace) -> None:
    target = options.output or f"{os.path.splitext(options.model)[0]}.lite"
    refuse_overwriting(target, filter(None, (options.model, options.weights)))
    model = convert(
        options.model,
        weights=options.weights,
        outputs=options.outputs,
        input_shapes=dict(options.input_shape),
    )
    if target.lower().endswith(".onnx"):
        from lite.exporters.onnx import export_onnx

        export_onnx(model, target)  # of a checkpoint, only the model
    else:
        model.save(target)
    note(f"Wrote {target} ({size_text(os.path.getsize(target))})")

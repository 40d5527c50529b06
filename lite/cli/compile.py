"""Compiles a model to a .plan file, which the C library runs and trains without Python."""

import argparse

from lite.aot.compiling import TARGETS, compile
from lite.cli.options import add_input_shape, add_model, count, refuse_overwriting, stem
from lite.cli.text import note_written
from lite.cli.train import recipe
from lite.errors import InputError
from lite.format import Model
from lite.format.extensions import require_extension
from lite.format.language import is_language_model
from lite.importers import import_model
from lite.session.context import DEVICES, PRECISIONS
from lite.train import TrainConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="default: MODEL with the extension .plan")
    add("--target", choices=TARGETS, default="aarch64", help="default: aarch64")
    add_input_shape(
        parser, "as in input=1,3,224,224; an input that is named again starts another set of shapes"
    )
    add(
        "--max-size",
        type=_named_size,
        action="append",
        default=[],
        metavar="NAME=N",
        help="leave a size free, up to N: a dimension, INPUT:AXIS, or a node whose size depends on data",
    )
    add("--precision", choices=PRECISIONS, default="fp32", help="fp16 for aarch64 or the GPU, bf16 for a CPU")
    add("--device", choices=DEVICES, default="cpu", help="gpu runs there every node that can")
    add("--no-optimize", action="store_true", help="keep each node apart, for callbacks")
    add("--no-text", action="store_true", help="leave out a language model's tokenizer and chat format")
    add("--train", action="store_true", help="add a training step; a checkpoint has its own")
    add("--updates", type=count, metavar="N", help="how many updates --schedule and --warm-up span")
    recipe.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    target = options.output or f"{stem(options.model)}.plan"
    require_extension(target, "A plan", ".plan")
    refuse_overwriting(target, [options.model])
    sets = [dict[str, tuple[int, ...]]()]
    for name, shape in options.input_shape:
        if name in sets[-1]:
            sets.append({})
        sets[-1][name] = shape
    model = import_model(options.model)
    refuse_overwriting(target, model.other_files)
    config = _config(options, model)
    if len(bounds := dict(options.max_size)) < len(set(options.max_size)):
        raise InputError("--max-size gives one name two sizes. Leave one of them out.")
    plan = compile(
        model,
        options.target,
        sets,
        config,
        max_sizes=bounds,
        precision=options.precision,
        optimize=not options.no_optimize,
        text=not options.no_text,
        device=options.device,
    )
    plan.save(target)
    note_written(target)


def _named_size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and a size, such as sequence_length=512")
    return name, int(size)


def _config(options: argparse.Namespace, model: Model) -> TrainConfig | None:
    flags = options.recipe_options | {"updates": "--updates"}
    if not options.train:
        if given := [flag for name, flag in flags.items() if getattr(options, name) is not None]:
            raise InputError(f"{', '.join(given)} is for a training step. Add --train.")
        return None
    if options.schedule not in (None, "constant") and not options.updates:
        raise InputError("--schedule needs to know how many updates there will be. Add --updates.")
    if is_language_model(model):
        recipe.choose_for_language(options)
    return recipe.completed(recipe.objective(options), options, options.updates)

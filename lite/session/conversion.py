"""`lite.convert`."""

from collections.abc import Mapping, Sequence

from lite.compiler import CompiledGraph
from lite.compiler.cuts import is_dynamic
from lite.compiler.plan import Plan
from lite.errors import InputError, ModelError, ResourceError
from lite.format import Model
from lite.format.files import PathLike
from lite.importers import import_model
from lite.runtime import LoadedProgram, Pool
from lite.simplify.input_shapes import parse_shape, with_input_shapes

_TRIAL_SIZE = 32


def convert(
    path: PathLike | bytes,
    *,
    weights: PathLike | None = None,
    outputs: Sequence[str] | None = None,
    input_shapes: Mapping[str, Sequence[int | str | None]] | None = None,
) -> Model:
    """Reads a model in any supported format, and checks that it compiles.

    weights: the second file, for a format that has one.
    outputs: cuts the model at these tensors, each named directly or as `node:index`.
    input_shapes: fixes dimensions with an int, or frees them with a name.
    """
    if input_shapes is not None and not isinstance(input_shapes, Mapping):
        raise InputError("`input_shapes` must be a dict of shapes by input name.")
    shapes = {name: parse_shape(name, shape) for name, shape in (input_shapes or {}).items()}
    model = import_model(path, [outputs] if isinstance(outputs, str) else outputs, shapes, weights)
    if shapes:
        model = model.with_graph(with_input_shapes(model.graph, shapes))
    _check_that_it_compiles(model)
    return model


def _check_that_it_compiles(model: Model) -> None:
    """Does all that a session would, up to the verifier, without touching the weights."""
    pool = Pool(1, "scalar")
    if is_dynamic(model.graph):  # its programs can be made only as the data come
        for piece in Plan(model.graph).pieces():
            LoadedProgram(piece.compiled.prepare, pool)
        return
    compiled = CompiledGraph(model.graph)
    LoadedProgram(compiled.prepare, pool)
    symbols = {size: _TRIAL_SIZE for info in model.inputs for size in info.shape if isinstance(size, str)}
    try:
        LoadedProgram(compiled.specialize(symbols).program, pool)
    except (InputError, ResourceError) as error:
        if not symbols:  # a model need not take every size of its free dimensions
            raise (ModelError(str(error)) if isinstance(error, InputError) else error) from None

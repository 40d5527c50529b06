"""`lite.compile`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from lite.aot.budget import within_budget
from lite.aot.memory import Memory, is_settable
from lite.aot.programs import ModeBuilder, Staged, largest_tensors, verified
from lite.aot.sizes import (
    PlanSizes,
    by_dimension,
    checked_bounds,
    listed_shapes,
    unbounded,
    with_capacities,
    with_language_bounds,
    with_sizes,
)
from lite.compiler.compiled import CompiledGraph
from lite.compiler.partition.boundaries import is_dynamic
from lite.compiler.remat.planner import Budget
from lite.compiler.symbolic.program import GeneralProgram, generalize
from lite.compiler.symbolic.symbols import Freedom
from lite.compiler.target import PROBED, Target
from lite.errors import InputError, UnsupportedError, checked_flag, is_among, reporting_memory, unknown_name
from lite.format import Model, plan
from lite.format.gears import with_gears
from lite.format.language import PREFIX, is_language_model, language_info
from lite.format.marks import TFLITE_SOURCE
from lite.format.model import Shapes as FixedShapes
from lite.format.plan import Place, Plan, Space
from lite.format.plan_layout import PLACEMENT_KEY, PRECISION_KEY
from lite.graph import Array, Dim, Graph, dims
from lite.graph.caches import LENGTH, caches_of, stored_caches, with_cache_layout
from lite.graph.fusions import fusions_off
from lite.graph.limits import MAX_TENSOR_BYTES, over_limit
from lite.graph.program import FIRST_TENSOR_REGION
from lite.graph.variables import caller_inputs, caller_outputs
from lite.importers.opening import ModelSource, as_model
from lite.session.context import Context, check_device
from lite.session.executable import Computation
from lite.session.hooks import Hooks
from lite.session.inputs import bind_symbols
from lite.session.placement import placement, require_gpu
from lite.session.runtime import Runtime
from lite.session.training.labels import Forms
from lite.session.training.trainer import Trainer
from lite.session.weights import variance_epsilons
from lite.train import TrainConfig
from lite.train.independence import independent_batch
from lite.train.schedules import stages
from lite.train.step import LOSS, PREDICTION
from lite.train.update import SCALES, Block

# With the precisions that have kernels on each.
TARGETS = {"aarch64": ("fp32", "fp16", "bf16"), "x86_64": ("fp32", "bf16"), "wasm32": ("fp32",)}

Shapes = Mapping[str, Sequence[int]]


@reporting_memory
def compile(
    model: ModelSource,
    target: str = "aarch64",
    input_shapes: Shapes | Sequence[Shapes] | None = None,
    train: TrainConfig | None = None,
    *,
    max_sizes: Mapping[str, int] | None = None,
    precision: str = "fp32",
    optimize: bool = True,
    text: bool = True,
    device: str = "cpu",
) -> Plan:
    """Compiles a model for the C library, on any CPU of the `target` architecture.

    input_shapes: the shapes by input name, or a list of such sets for the application to choose among.
        By default they are the model's gears.
    max_sizes: the most that each size may be which stays free, by the name of its dimension or as
        "input:axis". A size that depends on data goes by the name of the node that computes it. A
        cache's capacity goes by the name of its length. A language model has default bounds.
    train: adds a training step. A checkpoint has its own, and the plan resumes it.
    precision: that of inference. A CPU that lacks it is slower, and its results differ by rounding.
    optimize: False keeps every node apart and in the source's layout, for callbacks.
    text: False leaves out a language model's tokenizer and chat format, so that the plan takes only ids.
    device: "gpu" runs there every node that can. Compiling needs no GPU.
    """
    if not isinstance(target, str) or target not in TARGETS:
        raise InputError(f"`target` must be one of {list(TARGETS)}, not {target!r}.")
    optimize = checked_flag("optimize", optimize)
    check_device(device, precision, optimize)
    if device == "cpu" and not is_among(precision, TARGETS[target]):
        raise InputError(f"For {target}, `precision` must be one of {TARGETS[target]}, not {precision!r}.")
    if device == "gpu" and target == "wasm32":
        raise UnsupportedError("The library for wasm32 has no GPU back end. Compile the plan for the CPU.")
    model = as_model(model)
    trains = train is not None or model.training is not None
    if trains and device == "gpu":
        raise UnsupportedError("The GPU only infers. Compile a plan that trains for the CPU.")
    sets, bounds, tables = listed_shapes(input_shapes), checked_bounds(max_sizes), b""
    if checked_flag("text", text) & is_language_model(model) and (info := language_info(model)).tokenizer:
        from lite.aot.text import text_tables

        tables = text_tables(info)
    bounds = with_capacities(with_language_bounds(bounds, model, trains), model)
    if any(sets) or any(name in bounds for name in _dimension_names(model.structure)):
        model = with_gears(model, [])
    graph, sizes = with_sizes(model.graph, model.gears or sets, bounds, trains)
    trainer = None
    if trains:
        runtime = Runtime(Context(threads=1, optimize=optimize))
        trainer = Trainer.open(model.with_graph(graph, model.training), train, runtime, Hooks())
        graph = trainer.model.graph
        if trainer.step.unmeasured_norms():
            raise InputError(
                "The model's norms were folded, and putting them back takes data. Take a step in a session, "
                "and compile its checkpoint; or leave `batch_norm` frozen."
            )
    budget = None
    if trainer and trainer.config.memory_budget is not None:
        batch = None if model.variables else independent_batch(graph, ())
        budget = Budget(trainer.config.memory_budget, trainer.runtime.pool, batch)
    names = {name: name for name in caller_outputs(graph)}
    for_inference = Target(optimize, precision, fusions_off(model.metadata))
    if device == "gpu":
        for_inference = for_inference._replace(precision="fp32", gpu=precision)
    modes = [_staged(Computation(with_cache_layout(graph)), for_inference, sizes, names, budget)]
    if trainer:
        step, forms = _staged_step(trainer, sizes, modes[0])
        model = model.with_metadata({**model.metadata, **_probability_inputs(trainer, step, forms)})
        modes.append(step)
        modes = within_budget(modes, trainer.step.held.size()) if budget else modes
    _require_known(sizes.bounds, modes)
    if precision != "fp32":
        model = model.with_metadata({**model.metadata, PRECISION_KEY: precision})
    contents = _contents(model.with_graph(graph), modes, trainer)
    # The library would copy the megabytes of a tokenizer or a .tflite's files, and has no use for them.
    left_out = PREFIX + "tokenizer", PLACEMENT_KEY, TFLITE_SOURCE
    metadata = {key: value for key, value in contents.metadata.items() if key not in left_out}
    if device == "gpu":
        require_gpu(graph, [modes[0].compiled])
        metadata[PLACEMENT_KEY] = json.dumps(placement(graph, [modes[0].compiled]), separators=(",", ":"))
    return Plan(target, contents._replace(metadata=metadata, text=tables))


def _dimension_names(graph: Graph) -> Iterator[str]:
    for value in graph.inputs:
        for axis, size in enumerate(value.shape):
            yield from (f"{value.name}:{axis}", str(size))


def _staged(
    computation: Computation,
    target: Target,
    sizes: PlanSizes,
    names: Mapping[str, str],
    budget: Budget | None,
) -> Staged:
    graph, variables, _ = computation
    own = {value.name: value.shape for value in computation.bindings().input_types.values()}
    lengths = {str(cache.shape[0]): 0 for cache in stored_caches(graph).values()}
    symbols = [bind_symbols(own, each) | lengths for each in sizes.sets]
    free = {name: sizes.bounds[name] for name in symbols[0] if name in sizes.bounds}
    if not free and not is_dynamic(graph):
        compiled = CompiledGraph(graph, target, variables)
        probed = {PROBED: True} if target.gpu else {}
        return Staged(
            compiled, [compiled.specialize(each | probed) for each in symbols], names, symbols, budget
        )
    if free and target.gpu:
        raise UnsupportedError(
            f"The GPU's memory is planned for exact shapes, and this plan has the free sizes {list(free)}. "
            "List the shapes in `input_shapes`, or compile it for the CPU."
        )
    if budget:
        raise UnsupportedError(
            "A memory_budget is planned for exact shapes, and this plan has sizes that are free or depend on "
            "data. List the shapes in `input_shapes`, or leave the budget out."
        )
    if free and len(symbols) > 1:
        raise InputError(
            f"A plan with the free sizes {list(free)} has one program, so it takes at most one set of "
            "`input_shapes`. Bound the other sizes that vary as well."
        )
    for name, bound in free.items():
        if symbols[0][name] > bound:
            raise InputError(f"`input_shapes` makes {name!r} {symbols[0][name]}, over its bound of {bound}.")
    compiled = CompiledGraph(graph, target._replace(sizes_from_data=True), variables)
    values = [value for node in compiled.schedule.nodes for value in node.outputs]
    programs = [
        generalize(
            compiled, Freedom(free, {n: x for n, x in each.items() if n not in free}, sizes.bounds), values
        )
        for each in symbols
    ]
    for program in programs:
        if (
            size := max(program.most_arena, *(x.most_bytes for x in program.tensors.values()))
        ) > MAX_TENSOR_BYTES:
            problem = f"At its bounds the plan would need {size:,} bytes"
            raise over_limit(problem, MAX_TENSOR_BYTES, "bytes", "Lower `max_sizes`.")
    return Staged(compiled, programs, names, symbols, None)


def _staged_step(trainer: Trainer, sizes: PlanSizes, inference: Staged) -> tuple[Staged, Forms]:
    graph, labels = trainer.model.graph, trainer.step.labels
    known = [*(value.name for value in caller_inputs(graph)), *labels.names.values()]
    forms, labelled = labels.usable(()), list[FixedShapes]()
    for shapes in sizes.sets:
        if unknown := shapes.keys() - known:
            raise InputError(f"There is no input named {min(unknown)!r}. Use one of {known}.")
        with_labels, own_forms = labels.shapes(shapes, forms)
        if labelled and own_forms != forms:
            raise InputError("The labels must be classes in every set of shapes, or probabilities in all.")
        forms = own_forms
        labelled.append(with_labels)
    step = trainer.step.graph_for(forms)
    bounds = by_dimension(sizes.bounds, step.graph.inputs)
    # Labels that count what the data select have a size of their own. By default it has the output's bound.
    for objective in labels.objectives:
        for axis, size in enumerate(objective.tensor.shape):
            name, is_given = objective.own_dimension(axis), labels.names.get(objective.name) in sizes.sets[0]
            is_own = not dims.are_determined([size]) and any(
                Dim.symbol(name) in x.shape for x in step.graph.inputs
            )
            if is_own and not is_given and name not in bounds:
                if len(labelled) > 1 or objective.name not in graph.outputs:
                    raise unbounded([name])
                output = inference.compiled.outputs[objective.name]
                bounds[name] = cast(GeneralProgram, inference.shapes[0]).tensors[output].most_shape[axis]
    predicted = [name for name in caller_outputs(graph) if PREDICTION + name in step.graph.outputs]
    names = {PREDICTION + name: name for name in predicted if name != LOSS} | {LOSS: LOSS}
    computation = Computation(step.graph, trainer.state.variables(step))
    budget = trainer.step.budget_for(step)
    return _staged(computation, trainer.step.target, PlanSizes(labelled, bounds), names, budget), forms


def _require_known(bounds: Mapping[str, int], modes: Sequence[Staged]) -> None:
    known = [name for mode in modes for name in mode.symbols[0]]
    known += [name for mode in modes for each in mode.general() for name in sorted(each.bounded)]
    for name in by_dimension(bounds, modes[-1].compiled.inputs):
        if name not in known:
            if not known:
                raise InputError(
                    f"The model has no free size, and so none named {name!r}. To free one that it fixes, "
                    'name it as "input:axis".'
                )
            raise unknown_name("free size", name, dict.fromkeys(known))


def _probability_inputs(trainer: Trainer, step: Staged, forms: Forms) -> dict[str, str]:
    """Metadata with a digit for each input of the step: 1 where C is to hold it to the range from 0 to 1."""
    names = trainer.step.labels.probabilities(forms).values()
    given = [each for each in step.compiled.signature.inputs if not each.is_written]
    digits = "".join(str(int(each.name in names)) for each in given).rstrip("0")
    return {"lite.probability_inputs": digits} if digits else {}


def _contents(model: Model, modes: Sequence[Staged], trainer: Trainer | None) -> plan.Contents:
    memory, largest = Memory(), largest_tensors(modes)
    buffers = {
        key: memory.take(Space.PERSISTENT if key[0] == "variable" else Space.ARENA, size)
        for key, size in largest.items()
    }
    activations = memory.take(Space.ARENA, max(staged.largest_arena() for staged in modes))
    blocks = list(map(memory.mirror, trainer.state.all_blocks())) if trainer else []
    scales = memory.mirror(trainer.state.scale_block, is_constant=True) if trainer else Place()
    inference, *step = (ModeBuilder(staged, memory, buffers, activations).mode() for staged in modes)
    inference, caches = _with_caches(inference, model.graph)
    training = _training(trainer, step[0], blocks, scales, memory) if trainer else None
    epsilons = variance_epsilons(model.graph)
    weights = [
        plan.Tensor(w.name, w, memory.weight(w), epsilons.get(w.name))
        for w in model.graph.weights()
        if is_settable(w)
    ]
    return plan.Contents(
        memory.stored[Space.LITERALS],
        memory.stored[Space.WEIGHTS],
        memory.sizes[Space.PERSISTENT],
        memory.sizes[Space.ARENA],
        weights,
        inference,
        training,
        model.metadata,
        list({size.name: size for staged in modes for size in staged.free_sizes()}.values()),
        initial_values=list(_initial_values(model)),
        caches=caches,
    )


def _with_caches(mode: plan.Mode, graph: Graph) -> tuple[plan.Mode, list[plan.Cache]]:
    """Takes the lengths' counters out of the variables, and notes each cache's axis."""
    if not (caches := caches_of(graph)):
        return mode, []
    (program,) = mode.programs
    tensors = {tensor.name: tensor for tensor in program.variables}
    dimensions = dict.fromkeys(cache.dimension for cache in caches.values())
    counted = [plan.Cache(name, tensors.pop(name + LENGTH).place) for name in dimensions]
    tensors |= {name: tensors[name]._replace(model_axis=cache.axis) for name, cache in caches.items()}
    return mode._replace(programs=[program._replace(variables=list(tensors.values()))]), counted


def _initial_values(model: Model) -> Iterator[Array]:
    for name, dtype, shape in model.variables:
        array = model.initial_values.get(name, np.zeros((), dtype))
        yield array.reshape((1,) * (len(shape) - array.ndim) + array.shape)


def _training(
    trainer: Trainer, mode: plan.Mode, blocks: Sequence[Place], scales: Place, memory: Memory
) -> plan.Training:
    state = trainer.state
    state.settings.begin_step(True)  # the C library takes the virtual batch from the stored control block
    initial = [
        memory.store(Space.LITERALS, x, index) if x.any() else Place()
        for index, x in enumerate(state.all_blocks())
    ]
    regions = [*[Place()] * FIRST_TENSOR_REGION, *blocks[:SCALES], scales]
    flush, apply = (
        verified(state.update_program(state.trainable, each), regions)
        for each in (Block.ACCUMULATED, Block.CURRENT)
    )
    return plan.Training(
        mode, flush, apply, blocks, initial, state.settings["lr"], stages(trainer.config.schedule)
    )

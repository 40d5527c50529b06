"""Reads the data, and fits the model's head and metadata to them."""

import argparse
import json
import os
from dataclasses import dataclass, field

from lite.cli.inputs import only_image_input
from lite.cli.shapes import usual_sizes
from lite.cli.train.head import head_size, with_new_head
from lite.data.folders import ImageFolder
from lite.data.images import ImageFormat
from lite.data.metadata import CLASSES, MEAN, STD, class_names, normalisation
from lite.data.samples import Samples, read_samples
from lite.errors import InputError
from lite.format import Model
from lite.graph import Graph
from lite.graph.naming import find_tensors
from lite.train import TrainConfig


@dataclass
class Task:
    graph: Graph
    metadata: dict[str, str]
    training: Samples
    validation: Samples | None
    new_weights: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was chosen for the user


def prepare(model: Model, config: TrainConfig, options: argparse.Namespace) -> Task:
    ((name, loss),) = config.losses().items()
    if name is None and len(model.outputs) > 1:
        raise InputError(
            f"The model has the outputs {list(model.graph.outputs)}. Name one with --loss-output."
        )
    name = name or model.outputs[0].name
    scores = find_tensors(model.graph, [name])[name]
    size = head_size(scores) if loss.kind == "cross_entropy" else None
    if options.head == "new" and size is None:
        raise InputError("--head new is for cross_entropy on an output of the shape [samples, classes].")
    if isinstance(options.validation, str) and os.path.exists(options.validation):
        _require_same_kind(options.data, options.validation)

    if os.path.isdir(options.data):
        task, new_size = _from_folder(model, size, options)
    else:
        task, new_size = _from_arrays(model, None if loss.kind == "model" else name, size, options)
    if new_size:
        task.graph, task.new_weights = with_new_head(task.graph, scores, new_size, config.seed)
        task.notes.append(
            f"New head for {new_size} classes, in place of {size}: {', '.join(task.new_weights)}"
        )
    if isinstance(options.validation, float):
        task.training, task.validation = task.training.split(options.validation, config.seed)
    held_out = f", validating on {task.validation.size:,}" if task.validation else ""
    task.notes.append(f"Training on {task.training.size:,} samples{held_out}")
    return task


def _require_same_kind(data: str, validation: str) -> None:
    if os.path.exists(data) and os.path.isdir(data) != os.path.isdir(validation):
        raise InputError(f"{data!r} and {validation!r} must both be folders, or both .npz files.")


def _from_arrays(
    model: Model, labelled: str | None, size: int | None, options: argparse.Namespace
) -> tuple[Task, int | None]:
    """Also gives the size of the new head, if one is due."""
    if options.mean or options.std:
        raise InputError("--mean and --std are for a folder of images. Arrays are taken as they are.")
    names = [info.name for info in model.inputs]
    training = read_samples(options.data, names, labelled)
    validation = read_samples(options.validation, names, labelled) if _has_path(options) else None
    task = Task(model.graph, dict(model.metadata), training, validation)
    if size is None:
        return task, None
    classes = max(_class_count(samples) for samples in (training, validation) if samples)
    if options.head == "new":
        if classes < 2:
            raise InputError("A new head needs labels of at least two classes, numbered from 0.")
        task.metadata.pop(CLASSES, None)
        return task, classes
    _require_room(classes, size)
    return task, None


def _class_count(samples: Samples) -> int:
    labels = samples.labels
    if (
        labels is None
        or labels.dtype.kind not in "biuf"
        or not labels.size
        or not abs(labels.max()) < 1 << 31
    ):
        raise InputError("The labels must be class numbers from 0, or a row of probabilities a sample.")
    return int(labels.max()) + 1 if labels.size == len(labels) else int(labels.shape[1])


def _from_folder(model: Model, size: int | None, options: argparse.Namespace) -> tuple[Task, int | None]:
    """Also gives the size of the new head, if one is due."""
    folder, known = ImageFolder(options.data), class_names(model.metadata)
    is_known = options.head != "new" and len(known) == size and set(folder.classes) <= set(known)
    classes = known if is_known else folder.classes
    fits = is_known or (not known and len(classes) == size)
    is_new = size is not None and (options.head == "new" or (options.head == "auto" and not fits))
    if not is_known and len(classes) < 2:
        raise InputError(
            f"{folder.root!r} has only the class {classes[0]!r}. Name the folder of all classes."
        )
    if size is not None and not is_new:
        _require_room(len(classes), size)

    image_format, name = _image_format(model, options), model.inputs[0].name
    training = folder.samples(name, image_format, classes)
    validation = (
        ImageFolder(options.validation).samples(name, image_format, classes) if _has_path(options) else None
    )
    task = Task(model.graph, dict(model.metadata), training, validation)
    task.notes.append(f"{name}: {image_format.width} x {image_format.height}, {image_format}")
    task.metadata.pop(CLASSES, None)
    if is_new or len(classes) == size:
        task.metadata[CLASSES] = json.dumps(classes)
    if image_format.dtype.kind == "f":
        task.metadata |= {MEAN: json.dumps(image_format.mean), STD: json.dumps(image_format.std)}
    return task, len(classes) if is_new else None


def _image_format(model: Model, options: argparse.Namespace) -> ImageFormat:
    """A batch needs images of one size, so a free height or width gets the usual one."""
    info, usual = only_image_input(model), usual_sizes(model.inputs, model.gears)
    sizes = (usual[size] if isinstance(size, str) else size for size in info.shape[1:])
    sized = info._replace(shape=(*info.shape[:1], *sizes))
    image_format = ImageFormat.of(sized, *normalisation(model.metadata, options.mean, options.std))
    if "N" not in image_format.layout:
        raise InputError(f"Input {info.name!r} has no batch axis. Export the model with one.")
    return image_format


def _has_path(options: argparse.Namespace) -> bool:
    return isinstance(options.validation, str)


def _require_room(classes: int, size: int) -> None:
    if classes > size:
        raise InputError(f"The data have {classes} classes, and the model has {size}. Pass --head new.")

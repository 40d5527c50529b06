"""The runtimes under test, each driven as its users would drive it. To add one, extend `RUNTIMES`.

Workers import this module, so whatever it imports at the top counts against every cold start.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from tools.zoo.samples import Feeds

# One inference. It returns the outputs in the model's order, as a sequence or a mapping.
Call = Callable[[], object]
Run = Callable[["Feeds"], object]


class Runtime(ABC):
    title: str
    precisions: tuple[str, ...] = ("fp32", "bf16")

    def __init__(self, precision: str = "fp32") -> None:
        self.precision = precision

    @abstractmethod
    def version(self) -> str: ...

    def convert(self, source: Path, folder: Path) -> Path:
        """The file that an application would ship, written in `folder` if need be. Never timed."""
        return source

    @abstractmethod
    def open(self, file: str, threads: int, only: Feeds | None = None) -> Run:
        """Open the converted file, in the worker process. It may be held to the shapes of `only`."""

    def load(self, file: str, feeds: Feeds, threads: int) -> Call:
        return partial(self.open(file, threads, feeds), feeds)


class Lite(Runtime):
    title = "Lite"

    def version(self) -> str:
        import lite

        return f"{lite.__version__} ({lite.cpu_info().isa}, {self.precision})"

    def convert(self, source: Path, folder: Path) -> Path:
        import lite

        target = folder / f"{source.stem}.lite"
        lite.convert(source).save(target)
        return target

    def open(self, file: str, threads: int, only: Feeds | None = None) -> Run:
        import lite

        return lite.LiteSession(file, lite.Context(threads=threads, precision=self.precision)).run


class OnnxRuntime(Runtime):
    title = "ONNX Runtime"
    precisions = ("fp32",)
    optimizes = True

    def version(self) -> str:
        import onnxruntime

        return str(onnxruntime.__version__)

    def open(self, file: str, threads: int, only: Feeds | None = None) -> Run:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        if not self.optimizes:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        return partial(session.run, None)


class UnfusedOnnxRuntime(OnnxRuntime):
    """It runs a file as it is written, and so a QDQ model in floats. Never timed."""

    optimizes = False


class OpenVino(Runtime):
    title = "OpenVINO"

    def version(self) -> str:
        import openvino

        return f"{openvino.get_version().partition('-')[0]} ({self.precision})"

    def open(self, file: str, threads: int, only: Feeds | None = None) -> Run:
        import openvino

        core = openvino.Core()
        model = core.read_model(file)
        if only and model.is_dynamic():  # it is at its fastest with fixed shapes
            model.reshape({name: list(array.shape) for name, array in only.items()})
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Left to itself, it silently takes bf16 where the CPU has it.
            "INFERENCE_PRECISION_HINT": "f32" if self.precision == "fp32" else self.precision,
        }
        request = core.compile_model(model, "CPU", config).create_infer_request()
        return partial(request.infer, share_inputs=True)  # like the others, with no input copy


class LiteRt(Runtime):
    """With its default delegate, XNNPACK. It reads only .tflite files, and so is not among `RUNTIMES`."""

    title = "LiteRT"
    precisions = ("fp32",)

    def version(self) -> str:
        from importlib import metadata

        return metadata.version("ai-edge-litert")

    def open(self, file: str, threads: int, only: Feeds | None = None) -> Run:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(file, num_threads=threads)
        interpreter.allocate_tensors()
        inputs = {entry["name"]: entry["index"] for entry in interpreter.get_input_details()}
        outputs = [entry["index"] for entry in interpreter.get_output_details()]

        def run(feeds: Feeds) -> object:
            for name, index in inputs.items():
                interpreter.set_tensor(index, feeds[name])
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in outputs]

        return run


LITE = Lite()
LITERT = LiteRt()
REFERENCE = OnnxRuntime()
UNFUSED = UnfusedOnnxRuntime()
RUNTIMES: dict[str, Runtime] = {"lite": LITE, "onnxruntime": REFERENCE, "openvino": OpenVino()}

"""Runs .ms files on MindSpore Lite 2.0.0, in the Python 3.7 that has it: `python mindspore_oracle.py FOLDER`.

Each NAME.ms is run on every NAME.N.in.npz in turn, resized as need be. That leaves NAME.N.out.npz, and what
the runtime said in NAME.log. A model has a process of its own, so a crash or a hang costs only its results.
"""

import os
import signal
import sys
import traceback
from pathlib import Path

import mindspore_lite
import numpy as np

SECONDS_PER_MODEL = 20


def run(path: Path) -> None:
    context = mindspore_lite.Context()
    context.target = ["cpu"]
    context.cpu.thread_num = 1
    model = mindspore_lite.Model()
    model.build_from_file(str(path), mindspore_lite.ModelType.MINDIR_LITE, context)
    for case in sorted(path.parent.glob(f"{path.stem}.*.in.npz")):
        feeds = dict(np.load(case))
        inputs = model.get_inputs()
        shapes = [list(feeds[tensor.name].shape) for tensor in inputs]
        if shapes != [list(tensor.shape) for tensor in inputs]:
            model.resize(inputs, shapes)
        for tensor in inputs:
            tensor.set_data_from_numpy(feeds[tensor.name].copy(order="C"))
        results = {tensor.name: tensor.get_data_to_numpy() for tensor in model.predict(inputs)}
        np.savez(str(case).replace(".in.npz", ".out.npz"), **results)


def run_apart(path: Path) -> None:
    with open(path.with_suffix(".log"), "w") as log:
        if os.fork():
            print("wait status", os.wait()[1], file=log)
            return
        os.dup2(log.fileno(), sys.stderr.fileno())
        signal.alarm(SECONDS_PER_MODEL)
        try:
            run(path)
        except Exception:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(0)


if __name__ == "__main__":
    for each in sorted(Path(sys.argv[1]).glob("*.ms")):
        run_apart(each)

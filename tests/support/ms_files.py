"""Writes small MindSpore Lite files."""

import flatbuffers
import numpy as np

from lite.importers.mindspore.schema import DTYPES, FIELDS, PRIMITIVES

CODES = {name: code for code, name in DTYPES.items()}


def _table(b, fields):
    """Each field is a numpy scalar, an array, a text, a dict for a table, or a list of dicts."""
    offsets = {}
    for slot, value in fields.items():
        if isinstance(value, str):
            offsets[slot] = b.CreateString(value)
        elif isinstance(value, np.ndarray):
            offsets[slot] = b.CreateNumpyVector(value)
        elif isinstance(value, dict):
            offsets[slot] = _table(b, value)
        elif isinstance(value, list):
            tables = [_table(b, each) for each in value]
            b.StartVector(4, len(tables), 4)
            for table in reversed(tables):
                b.PrependUOffsetTRelative(table)
            offsets[slot] = b.EndVector()
    b.StartObject(max(fields, default=-1) + 1)
    for slot, value in fields.items():
        if slot in offsets:
            b.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            getattr(b, f"Prepend{value.dtype.name.capitalize()}Slot")(slot, value.item(), None)
    return b.EndObject()


def _attribute(kind, value):
    if kind == "rows":
        return {0: [{0: np.array(row, np.int64)} for row in value]}
    if kind == "attributes":
        return [{0: name, 1: np.frombuffer(data, np.uint8)} for name, data in value.items()]
    return value if kind == "text" else np.array(value, kind[0])[()]


def _indices(indices):
    return np.array(indices, np.uint32)


class MsFile:
    """Tensors are known by index. Nodes go to the subgraph that was begun last."""

    def __init__(self):
        self.tensors, self.nodes, self.subgraphs = [], [], {}

    def tensor(self, dtype="float32", shape=(), name="", data=None, channels=(), packing=0):
        """Each channel is (scale, zero point, bits)."""
        fields = {0: np.int32(data is None), 1: np.int32(CODES[dtype]), 2: np.array(shape, np.int32), 9: name}
        fields[7] = [{0: np.float64(s), 1: np.int32(z), 5: np.int32(bits)} for s, z, bits in channels]
        if data is not None:
            fields |= {6: np.frombuffer(data, np.uint8), 11: np.int32(packing)}
        self.tensors.append(fields | {3: np.int32(1)})
        return len(self.tensors) - 1

    def weight(self, array, name=""):
        array = np.asarray(array)
        array = array.astype({"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype))
        return self.tensor(array.dtype.name, array.shape, name, array.tobytes())

    def node(self, op, *inputs, into=None, name="", **attrs):
        outputs = [self.tensor()] if into is None else into
        fields = {field.name: field for field in FIELDS.get(op, ())}
        options = {fields[key].id: _attribute(fields[key].kind, value) for key, value in attrs.items()}
        primitive = {0: np.uint8(PRIMITIVES.index(op)), 1: options}
        self._current["nodes"].append(len(self.nodes))
        name = name or f"node{len(self.nodes)}"
        self.nodes.append({0: name, 2: primitive, 3: _indices(inputs), 4: _indices(outputs)})
        self._current["outputs"] = outputs
        return outputs[0]

    def begin(self, index, inputs):
        """Its outputs are those of its last node."""
        self._current = self.subgraphs[index] = {"inputs": inputs, "nodes": []}
        return inputs

    def block(self, index, arity):
        return self.begin(index, [self.tensor() for _ in range(arity)])

    def jump(self, *targets, on=None):
        """Each target is a subgraph and its arguments."""
        partials = [self.node("PartialFusion", *given, sub_graph_index=index) for index, *given in targets]
        return self.node("Call", partials[0] if on is None else self.node("Switch", on, *partials))

    def to_bytes(self, outputs):
        subgraphs = [
            {
                0: f"subgraph{index}",
                **{slot: _indices(each[key]) for slot, key in enumerate(("inputs", "outputs", "nodes"), 1)},
                4: _indices(range(len(self.tensors))),
            }
            for index, each in sorted(self.subgraphs.items())
        ]
        root = {3: subgraphs[0][1], 4: _indices(outputs), 6: self.nodes, 7: self.tensors, 8: subgraphs}
        b = flatbuffers.Builder()
        b.Finish(_table(b, root), b"MSL2")
        return bytes(b.Output())


def one_node(op, x, *weights, outputs=1, **attrs):
    """From the input x to y0, y1 and so on."""
    file = MsFile()
    given = file.begin(0, [file.tensor(x.dtype.name, x.shape, "x")])
    results = [file.tensor(name=f"y{index}") for index in range(outputs)]
    file.node(op, *given, *map(file.weight, weights), into=results, **attrs)
    return file.to_bytes(results)

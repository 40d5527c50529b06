"""What the reader needs of schema/model.fbs. The writer uses flatc's code, so a round trip checks this."""

from __future__ import annotations

from collections.abc import Mapping

from lite.graph import Array
from lite.graph.records import Record

IDENTIFIER = b"LITE"
FORMAT_VERSION = 1

EXTENT = "<QQ"


class AttributeType:
    INT, FLOAT, TEXT, INTS, FLOATS, GRAPH = range(6)


class ValueField:
    NAME, TYPE, SHAPE, SYMBOLS, ROLE, DATA, CHECKSUM = range(7)


class AttributeField:
    NAME, TYPE, INTEGER, REAL, TEXT, INTEGERS = range(6)


class NodeField:
    NAME, OP, INPUTS, OUTPUTS, ATTRIBUTES = range(5)


class OutputField:
    NAME, VALUE = range(2)


class GraphField:
    INPUTS, NODES, OUTPUTS = range(3)


class EntryField:
    KEY, VALUE = range(2)


class TrainingField:
    SETTINGS, TENSORS = range(2)


class ModelField:
    FORMAT_VERSION, PRODUCER, DATA, VALUES, GRAPHS, METADATA, TRAINING, CHECKSUM = range(8)


class TrainingRecord(Record):
    """What a checkpoint holds besides its model."""

    settings: str
    tensors: Mapping[str, Array]


def has_identifier(head: bytes) -> bool:
    return head[4:8] == IDENTIFIER

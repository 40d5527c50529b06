"""Flower's messages, made and read without Lite. Tests get this module from the `flower` fixture."""

import copy

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.common.serde import context_from_proto, context_to_proto


def record(arrays):
    return ArrayRecord({name: x if isinstance(x, Array) else Array(x) for name, x in arrays.items()})


def arrays(given):
    return {name: array.numpy() for name, array in given.items()}


def message(weights, kind="train", config=None, key="arrays"):
    return Message(RecordDict({key: record(weights), "config": ConfigRecord(config or {})}), 7, kind)


def context(node=7, run=1):
    return Context(run, node, {}, RecordDict(), {})


def handed_on(given):
    """As the next message's process gets it."""
    return context_from_proto(context_to_proto(given))


def train(client, weights, given_context=None, config=None):
    """The reply's weights and metrics."""
    content = client.train(message(weights, config=config), given_context or context()).content
    return arrays(content["arrays"]), dict(content["metrics"])


def raw(data, shape, stype="numpy.ndarray"):
    return Array("float32", shape, stype, data)


def flat(weights):
    return np.concatenate([np.ravel(weights[name]) for name in sorted(weights)]).astype(np.float64)


class Grid:
    """Hands each message straight to its node's app."""

    def __init__(self, apps):
        self.apps = dict(enumerate(apps))
        self.contexts = {node: context(node) for node in self.apps}

    def get_node_ids(self):
        return list(self.apps)

    def send_and_receive(self, messages, timeout=None):
        nodes = [(each, each.metadata.dst_node_id) for each in messages]
        return [self.apps[node](copy.deepcopy(each), self.contexts[node]) for each, node in nodes]

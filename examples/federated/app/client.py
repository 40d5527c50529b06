"""What each device runs. Its SuperNode's configuration says where its model and its data are."""

import numpy as np
from flwr.app import Context

import lite
from lite.federated import Client, client_app

CONFIG = lite.TrainConfig("cross_entropy", lite.SGD(lr=0.02))


def make_client(context: Context) -> Client:
    session = lite.LiteSession(str(context.node_config["model"]), lite.Context(threads=1), train=CONFIG)
    with np.load(str(context.node_config["data"])) as data:
        return Client(session, (data["images"], data["labels"]))


app = client_app(make_client)

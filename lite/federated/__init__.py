"""Federated learning on Flower: a client for its Message API. docs/federated.md is the manual."""

from lite.errors import missing_extra

try:
    import flwr  # noqa: F401
except ImportError:
    raise missing_extra("flwr", "flwr", "Federated learning") from None

from lite.federated.client import Client, client_app
from lite.federated.privacy import Privacy
from lite.federated.records import load_record, to_record
from lite.federated.strategy import CheckedStrategy

__all__ = ["CheckedStrategy", "Client", "Privacy", "client_app", "load_record", "to_record"]

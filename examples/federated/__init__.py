"""Three clients train one Fashion-MNIST classifier through a Flower server on this machine."""

import os

# Flower reads these when it is imported, here and in each process that the example starts.
os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}

"""Tools for people who work on Lite. None of this is installed with the package."""

import os
import sys

# Telemetry is turned off here, before any tool can import a peer. OpenVINO reads no such variable,
# but reports nothing when its telemetry package fails to import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

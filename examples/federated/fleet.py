"""Flower's own programs, as processes on this machine that speak only over loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sysconfig
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import lite

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def pairs(config: Mapping[str, object]) -> str:
    """A configuration as Flower's command line takes it."""
    return " ".join(
        f"{key}={json.dumps(value, default=str, ensure_ascii=False)}" for key, value in config.items()
    )


def _before(variable: str, folder: object) -> str:
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


class Fleet:
    """Each process has a name, and under that a log and a home in `folder`. `close` ends them all."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._port = free_port()
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start_server(self) -> None:
        # A SuperLink would start its SuperExec outside its own process group, where `kill` does not reach.
        options = "--isolation", "process", "--disable-runtime-dependency-installation"
        self._start("server", "flower-superlink", *self._listening(self._port), *options)
        self.wait_until(self._is_serving)
        self._start("apps", "flower-superexec", "--insecure", "--runtime-api-address", f"{HOST}:{self._port}")

    def start_client(self, name: str, config: Mapping[str, object]) -> None:
        link = "--superlink", f"{HOST}:{self._port}"
        self._start(
            name, "flower-supernode", *self._listening(free_port()), *link, "--node-config", pairs(config)
        )

    def start_run(self, app: Path, config: Mapping[str, object]) -> None:
        (self._folder / "run").mkdir()
        connection = f'[superlink.here]\naddress = "{HOST}:{self._port}"\ninsecure = true\n'
        (self._folder / "run" / "config.toml").write_text(connection)
        self._start("run", "flwr", "run", str(app), "here", "--stream", "--run-config", pairs(config))

    def log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def wait_until(self, is_done: Callable[[], bool], seconds: float = 120) -> None:
        """Raises, with the logs, if a process ends or the time runs out first."""
        deadline = time.monotonic() + seconds
        while True:
            ended = [name for name, process in self._processes.items() if process.poll() is not None]
            if is_done():
                return
            if ended or time.monotonic() > deadline:
                cause = f"The {ended[0]} process ended." if ended else f"Nothing came of {seconds} s."
                raise RuntimeError("\n".join([cause, *(f"== {n}\n{self.log(n)}" for n in self._processes)]))
            time.sleep(0.05)

    def kill(self, name: str) -> None:
        """As a power cut would, with all that the process has started."""
        process = self._processes.pop(name)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self) -> None:
        for name in list(self._processes):
            self.kill(name)

    def _listening(self, port: int) -> list[str]:
        return ["--insecure", "--host", HOST, "--port", str(port)]

    def _is_serving(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self._port)) == 0

    def _start(self, name: str, *command: str) -> None:
        environment = os.environ | {
            "FLWR_HOME": str(self._folder / name),
            "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.3",
            "PATH": _before("PATH", sysconfig.get_path("scripts")),  # Flower starts its helpers by name
            "PYTHONPATH": _before("PYTHONPATH", Path(lite.__file__).parents[1]),
            "no_proxy": HOST,
        }
        with open(self._folder / f"{name}.log", "wb") as log:
            self._processes[name] = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

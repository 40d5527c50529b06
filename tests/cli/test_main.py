"""What all commands share: help, errors and how the process ends."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import lite
from lite.cli import COMMANDS

ROOT = Path(__file__).resolve().parents[2]


def python(*arguments, stdout=subprocess.PIPE, **variables):
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": ""} | variables
    return subprocess.run(
        [sys.executable, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True, env=env
    )


def test_version(cli):
    assert cli("--version").out == f"lite {lite.__version__}\n"


def test_no_arguments_list_the_commands(cli):
    assert all(summary in cli().out for summary in COMMANDS.values())


def test_an_unknown_command_lists_the_known_ones(cli):
    assert "convert" in cli.error("covert", status=2)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_documented(cli, command):
    options = {word.strip("[],") for word in cli(command, "--help").out.split() if word.startswith("[-")}
    page = (ROOT / "docs" / "commands.md").read_text()
    assert options
    assert not [option for option in options - {"-h"} if f"`{option}" not in page]


@pytest.mark.parametrize("command", ["convert", "info", "run", "bench"])
def test_a_bad_model_gives_one_line(cli, classifier, command):
    assert cli.error(command, "absent.onnx") == "absent.onnx: No such file or directory\n"
    assert cli.error(command, "x.npy") == "'x.npy' is not a model, but a numpy array.\n"
    Path("cut.model").write_bytes(lite.convert(classifier).to_bytes()[:100])
    assert len(cli.error(command, "cut.model").splitlines()) == 1


def test_ctrl_c_is_silent(cli, classifier, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(lite.LiteSession, "run", interrupt)
    assert cli.error("bench", classifier, status=130) == ""


def test_a_closed_pipe_is_silent(cli, classifier):
    reader, writer = os.pipe()
    os.close(reader)
    result = python("-m", "lite", "info", classifier, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_stdout_is_reported(cli, classifier):
    with open("/dev/full", "w") as full:
        result = python("-m", "lite", "info", classifier, stdout=full)
    assert (result.returncode, result.stderr) == (1, "No space left on device\n")


def test_letters_that_the_terminal_lacks_are_spelled_out(cli, classifier):
    Path("labels.txt").write_text("a\ncafé\nc\n", encoding="utf-8")
    result = python(
        "-m", "lite", "run", classifier, "x.npy", "--labels", "labels.txt", PYTHONIOENCODING="ascii"
    )
    assert "caf\\xe9" in result.stdout


def test_a_run_imports_only_what_it_needs(cli, classifier):
    cli("convert", classifier)
    script = "import sys, lite.cli; lite.cli.main(['run', 'classifier.lite', 'x.npy']); print(*sys.modules)"
    modules = set(python("-c", script).stdout.split())
    assert "lite.cli.run" in modules
    assert modules.isdisjoint({"onnx", "PIL", "lite.cli.bench", "lite.cli.convert"})

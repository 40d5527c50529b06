"""What a release offered is still offered. Additions pass."""

import shutil
import subprocess

import pytest

from tests.compatibility.python_surface import MODULES
from tests.compatibility.surface import FACTS, FOLDER, promised


@pytest.mark.parametrize("part", FACTS)
def test_nothing_is_removed_or_changed(part):
    broken = promised(part) - set(FACTS[part]())
    if "lite.federated" not in MODULES:
        broken = {fact for fact in broken if not fact.startswith("lite.federated.")}
    assert not broken, "\n".join(["These no longer hold:", *sorted(broken)])


def conforms(schema, frozen):
    done = subprocess.run(["flatc", "--conform", frozen, schema], capture_output=True, text=True, check=False)
    return done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("flatc"), reason="needs flatc")
@pytest.mark.parametrize("name", ["model.fbs", "program.fbs"])
def test_schemas_only_grow(name, tmp_path):
    today, frozen = FOLDER.parents[1] / "schema" / name, FOLDER / "schemas" / name
    passed, report = conforms(today, frozen)
    assert passed, report
    (tmp_path / name).write_text(today.read_text().replace("  key: string;", "  flag: int;\n  key: string;"))
    assert not conforms(tmp_path / name, frozen)[0], "flatc lets a moved field through"

"""Regenerates the committed readers from schema/. Run `python -m tools.schema`; it needs `flatc`."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GENERATED = ROOT / "lite" / "format" / "generated"


def generate(folder: Path = GENERATED) -> None:
    for schema in sorted((ROOT / "schema").glob("*.fbs")):
        subprocess.run(["flatc", "--python", "--gen-onefile", "-o", folder, schema], check=True)


if __name__ == "__main__":
    generate()

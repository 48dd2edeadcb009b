"""Install gmdbook into .venv, and then open the book or run the tests.

python start.py [lab] [ARGUMENTS OF gmdbook lab]
python start.py test [ARGUMENTS OF pytest]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Bring .venv up to date. This needs the package index only when pyproject.toml has changed."""
    wanted = (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed-{extras}"
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    venv.create(ENVIRONMENT, with_pip=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "-e", f".[{extras}]"], cwd=ROOT, check=True)
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> int:
    """Return the exit status of JupyterLab or pytest."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("gmdbook needs Python 3.11 or newer.")
    if arguments[:1] == ["test"]:
        install("test")
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    install("dicom")
    options = arguments[1:] if arguments[:1] == ["lab"] else arguments
    return subprocess.call([PYTHON, "-m", "gmdbook", "lab", *options])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError as error:
        sys.exit(f"The installation failed with status {error.returncode}; pip says why above.")
    except KeyboardInterrupt:
        sys.exit(130)

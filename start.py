"""Install gmdbook into .venv, and then open the book or run the tests.

python start.py [lab] [ARGUMENTS OF gmdbook lab]
python start.py test [ARGUMENTS OF pytest]
"""

import os
import signal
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
    # Creating it again would copy Python over the links that `python -m venv` makes.
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "-e", f".[{extras}]"], cwd=ROOT, check=True)
    stamp.write_bytes(wanted)


def lab(options: list[str]) -> int:
    """Run JupyterLab on the reader's chapters, by default those beside this file."""
    if not options or options[0].startswith("-"):
        options = [str(ROOT / "gmdbook-chapters"), *options]
    server = subprocess.Popen([PYTHON, "-m", "gmdbook", "lab", *options])
    # Ctrl-C reaches the server too, which asks before it shuts down. So it is ignored here.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    return server.wait()


def main(arguments: list[str]) -> int:
    """Return the exit status of JupyterLab or pytest."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("gmdbook needs Python 3.11 or newer.")
    if arguments[:1] == ["test"]:
        install("test")
        # Each process compiles for itself at first, so more than four would gain little.
        parallel = ["--numprocesses=logical", "--maxprocesses=4", "--dist=worksteal"]
        return subprocess.call([PYTHON, "-m", "pytest", *parallel, *arguments[1:]], cwd=ROOT)
    install("dicom")
    return lab(arguments[1:] if arguments[:1] == ["lab"] else arguments)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError as error:
        sys.exit(f"The installation failed with status {error.returncode}; pip says why above.")
    except KeyboardInterrupt:
        sys.exit(130)

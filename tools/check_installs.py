"""Install the package afresh in each way, outside the checkout, and run `use_install.py` there.

    python tools/check_installs.py [wheel] [git] [conda]

Unlike the tests marked ``install``, this resolves and fetches every dependency. The wheel and
environment.yml go without the extras, and the git URL, which holds what is committed, with them.
It needs uv and micromamba on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
EXTRAS = "dask,dicom,pretrained"


def run(*command: object, cwd: Path) -> None:
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


def with_uv(requirement: object, env: Path) -> None:
    run("uv", "venv", "-q", "--python", sys.executable, env, cwd=env.parent)
    run("uv", "pip", "install", "-q", "--python", env, requirement, cwd=env.parent)


def wheel(env: Path) -> None:
    # This builds the source archive first, and the wheel from that.
    run("uv", "build", "-q", "-o", env.parent / "dist", cwd=CHECKOUT)
    with_uv(next(env.parent.glob("dist/*.whl")), env)


def git(env: Path) -> None:
    with_uv(f"gmdbook[{EXTRAS}] @ git+{CHECKOUT.as_uri()}", env)


def conda(env: Path) -> None:
    run("micromamba", "create", "-y", "-q", "-p", env, "-f", "environment.yml", cwd=CHECKOUT)


def main(ways: list[str]) -> None:
    installers = {each.__name__: each for each in (wheel, git, conda)}
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as home:
        # Every environment takes the same place, so that they share their compiled loops.
        env, work = Path(home, "env"), Path(home, "work")
        os.environ["NUMBA_CACHE_DIR"] = str(Path(home, "numba"))
        for way in ways or installers:
            installers[way](env)
            work.mkdir()
            extras = ["--extras"] * (way == "git")
            run(env / "bin" / "python", CHECKOUT / "tools" / "use_install.py", *extras, cwd=work)
            print(f"{way}: passed", flush=True)
            for folder in (env, work):
                shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1:])

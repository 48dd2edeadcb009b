"""Install the package afresh in each way, outside the checkout, and run `use_install.py` there.

    python tools/check_installs.py [wheel] [git] [conda]

Unlike the tests marked ``install``, this resolves and fetches every dependency. Each environment is
used without the extras, and then with them. The git URL holds what is committed. It needs uv and
micromamba on the PATH.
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


def install(requirement: str, env: Path) -> None:
    run("uv", "pip", "install", "-q", "--python", env, requirement, cwd=env.parent)


def with_uv(url: str, env: Path) -> str:
    run("uv", "venv", "-q", "--python", sys.executable, env, cwd=env.parent)
    install(f"gmdbook @ {url}", env)
    return url


def wheel(env: Path) -> str:
    """Each way makes the environment `env`, and returns the URL that the package came from."""
    # This builds the source archive first, and the wheel from that.
    run("uv", "build", "-q", "-o", env.parent / "dist", cwd=CHECKOUT)
    return with_uv(next(env.parent.glob("dist/*.whl")).as_uri(), env)


def git(env: Path) -> str:
    return with_uv(f"git+{CHECKOUT.as_uri()}", env)


def conda(env: Path) -> str:
    run("micromamba", "create", "-y", "-q", "-p", env, "-f", "environment.yml", cwd=CHECKOUT)
    return CHECKOUT.as_uri()


def use(env: Path, *options: str) -> None:
    with tempfile.TemporaryDirectory() as work:
        run(env / "bin" / "python", CHECKOUT / "tools" / "use_install.py", *options, cwd=Path(work))


def main(ways: list[str]) -> None:
    installers = {each.__name__: each for each in (wheel, git, conda)}
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as home:
        # Every environment takes the same place, so that they share their compiled loops.
        env = Path(home, "env")
        os.environ["NUMBA_CACHE_DIR"] = str(Path(home, "numba"))
        for way in ways or installers:
            url = installers[way](env)
            use(env)
            install(f"gmdbook[{EXTRAS}] @ {url}", env)
            use(env, "--extras")
            print(f"{way}: passed without and with the extras", flush=True)
            shutil.rmtree(env)


if __name__ == "__main__":
    main(sys.argv[1:])

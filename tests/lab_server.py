"""Starting `gmdbook lab` on loopback for the browser and installation tests."""

import contextlib
import http.client
import json
import os
import secrets
import socket
import subprocess
import time
from typing import NamedTuple

OFFLINE = [
    "--no-browser",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


class Lab(NamedTuple):
    port: int
    token: str
    process: subprocess.Popen | None = None

    def url(self, path):
        return f"http://127.0.0.1:{self.port}/{path}?token={self.token}"

    def get(self, path, signed=True):
        """The status and JSON body of a request to the server."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            headers = {"Authorization": f"token {self.token}"} if signed else {}
            connection.request("GET", f"/{path}", headers=headers)
            response = connection.getresponse()
            return response.status, json.load(response)


@contextlib.contextmanager
def running_lab(command, home, *arguments, folder="chapters", **variables):
    """Run ``command lab home/folder``, with Jupyter's own folders inside `home`.

    `variables` are added to its environment.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        lab = Lab(probe.getsockname()[1], secrets.token_hex(16))
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | {name: str(home / name) for name in folders}
    environment |= {"JUPYTER_TOKEN": lab.token, "GMDBOOK_CORPUS": ""} | variables
    options = [f"--port={lab.port}", "--ServerApp.port_retries=0", *OFFLINE, *arguments]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--allow-root")
    with (home / "lab.log").open("w") as log:
        server = subprocess.Popen(
            [*command, "lab", *([home / folder] if folder else []), *options],
            env=environment,
            cwd=home,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            assert server.poll() is None, (home / "lab.log").read_text()
            assert time.monotonic() < deadline, "JupyterLab did not start"
            with contextlib.suppress(ConnectionError):
                lab.get("api/status")
                break
            time.sleep(0.2)
        yield lab._replace(process=server)
    finally:
        server.terminate()
        server.wait(60)

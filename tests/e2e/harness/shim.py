"""Replaces functions of the C library in a server."""

import subprocess

from .server import Server


def preload(server: Server, source: str) -> None:
    """From its next start. The server's home is its working folder."""
    shim = server.home / "shim.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-o", str(shim), "-"]
    subprocess.run(compiler, input=source, text=True, check=True)
    server.env["LD_PRELOAD"] = str(shim)

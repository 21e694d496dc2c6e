"""Loaded by every Python in a sandbox: refuses the network, and notes what each process does."""

import os
import socket
import sys
from pathlib import Path

NOTES = Path(os.environ["WATCH_NOTES"])
HEAVY = {"torch", "transformers", "nilearn", "nimare", "matplotlib", "scipy", "av"}


def note(kind, what):
    with NOTES.open("a") as file:
        file.write(f"{kind} {what}\n")


def watch(event, arguments):
    if event == "import" and arguments[0] in HEAVY:
        note("import", arguments[0])
    elif event == "socket.getaddrinfo" or (
        event == "socket.connect" and arguments[0].family != socket.AF_UNIX
    ):
        note("network", arguments[1:] if event == "socket.connect" else arguments[:2])
        raise OSError("This test has no network")


sys.addaudithook(watch)

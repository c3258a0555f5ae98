"""Telling the user something, once, on any console."""

import sys
from typing import IO

from baselines_bnn.system.launcher import launcher_rank


def write(text: str, stream: IO[str]) -> None:
    """Characters that the stream cannot encode, such as α on a Latin-1 console, become escapes."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def notice(*texts: str) -> None:
    for text in texts if launcher_rank() == 0 else ():
        write(f"Notice: {text}", sys.stderr)

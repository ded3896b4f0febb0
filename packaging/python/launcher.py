"""Starts the binary that the wheel holds."""

import os
import subprocess
import sys
from pathlib import Path


def main() -> None:
    """Becomes the binary, or waits for it where a process cannot be replaced."""
    folder = Path(__file__).parent
    if sys.platform == "win32":
        sys.exit(subprocess.call([folder / "docent.exe", *sys.argv[1:]]))
    os.execv(folder / "docent", ["docent", *sys.argv[1:]])

"""The `ketflow` command."""

import signal
import sys

from ketflow import _native
from ketflow._machine import load_nvidia


def main() -> int:
    # The command handles Ctrl-C itself, and Python would add a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if any("cuda" in argument.lower() for argument in sys.argv[1:]):
        load_nvidia("nvrtc")
        if "kernel" in sys.argv[1:]:
            load_nvidia("cublas")
    return _native.run_command(["ketflow", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())

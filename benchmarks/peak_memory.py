"""The peak resident memory of a Python process."""

import os
import subprocess
import sys

# A process's peak includes that of the one it was forked from, so a small one measures it.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


def peak_bytes(*python_args: object) -> int:
    """With the allocator's defaults, since the settings for the races keep freed memory."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    args = [sys.executable, "-c", MEASURE, sys.executable, *map(str, python_args)]
    return int(subprocess.run(args, check=True, stdout=subprocess.PIPE, env=env).stdout)

"""Race ketflow against its peers, check that the results agree, and print Markdown tables."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

import calls_race
import circuits_race
import data_race
import device_race
import encodings_race
import files_race
import formats_race
import headlines
import images_race
import kernel_race
import qiskit_race
import sparse_race
import steps_race
import sweep
import synthesis_race
import training_race
from timing import machine

# ketflow reuses released buffers. By default glibc gives a peer fresh pages for each large result.
REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(4 << 30)}


def main() -> None:
    if not REUSE_MEMORY.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | REUSE_MEMORY)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help="default: all")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="draw the charts there")
    args = parser.parse_args()
    suites = {
        "peers": encodings_race.against_peers,
        "circuits": circuits_race.against_peers,
        "steps": steps_race.against_peers,
        "device": device_race.against_peers,
        "qiskit": qiskit_race.against_peers,
        "sweep": partial(sweep.over_the_floor, args.charts),
        "calls": calls_race.against_the_obvious,
        "fixed": sweep.fixed_costs,
        "files": files_race.against_readers,
        "images": images_race.against_pillow,
        "scaling": data_race.against_scalers,
        "formats": formats_race.against_scipy,
        "memory": files_race.command_memory,
        "sparse": sparse_race.against_peers,
        "training": training_race.against_peers,
        "kernels": kernel_race.against_peers,
        "synthesis": synthesis_race.against_peers,
    }
    if unknown := set(args.suites) - set(suites):
        parser.error(f"the suites are {', '.join(suites)}, not {unknown.pop()}")
    print(machine())
    for suite in args.suites or suites:
        suites[suite]()
    headlines.report(args.charts)


if __name__ == "__main__":
    main()

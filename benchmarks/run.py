"""Race ketflow against its peers, check that the results agree, and print Markdown tables."""

import argparse

import encodings_race
import files_race
import kernel_race
import sparse_race
import training_race
from timing import machine

SUITES = {
    "peers": encodings_race.against_peers,
    "floor": encodings_race.against_the_floor,
    "files": files_race.against_readers,
    "memory": files_race.command_memory,
    "sparse": sparse_race.against_peers,
    "training": training_race.against_peers,
    "kernels": kernel_race.against_peers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default: all")
    suites = parser.parse_args().suites or list(SUITES)
    if unknown := set(suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    print(machine())
    for suite in suites:
        SUITES[suite]()


if __name__ == "__main__":
    main()

"""Damage gives a result, a FormatError or a MemoryError: no panic, abort or hang.

Where a checksum covers the values, a result must hold the original ones.

`KETFLOW_DAMAGE_SEEDS` sets the number of damaged copies of each file.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from samples import WRITERS

SEEDS = os.environ.get("KETFLOW_DAMAGE_SEEDS", "300")


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", WRITERS)
def test_damaged_copies(tmp_path, name):
    WRITERS[name](tmp_path / name)
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("damage.py"), name, "0", SEEDS],
        env=os.environ | {"KETFLOW_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    # A panic that is caught still shows on stderr.
    assert (done.returncode, done.stderr) == (0, ""), list(tmp_path.iterdir())
    assert {"result", "FormatError"} <= json.loads(done.stdout).keys()

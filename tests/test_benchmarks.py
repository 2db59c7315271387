"""The benchmarks' own ways of measuring."""

import runpy
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the settings are glibc's")
def test_peak_memory_is_measured_with_the_allocators_defaults(monkeypatch):
    module = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/peak_memory.py"))
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "4000000000")
    script = "import os; assert 'MALLOC_TRIM_THRESHOLD_' not in os.environ; b'x' * 50_000_000"
    assert module["peak_bytes"]("-c", script) > 50e6

"""The main job, with nothing but ketflow, NumPy and pytest installed."""

import shutil
import subprocess
import sysconfig

import numpy as np

import ketflow as kf


def test_from_python_and_the_shell(tmp_path):
    (tmp_path / "in.csv").write_text("a,b,y\n3,4,cat\n0,2,dog\n")
    states = kf.encode(tmp_path / "in.csv", label="y")
    assert (states.numpy().tolist(), states.labels[1]) == ([[0.6, 0.8], [0, 1]], "dog")
    script = shutil.which("ketflow", path=sysconfig.get_path("scripts"))
    for job in ("encode", "kernel"):
        args = [script, job, "in.csv", "--label=y", "-o", f"{job}.npy"]
        subprocess.run(args, cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "encode.npy"), states)
    assert np.allclose(np.load(tmp_path / "kernel.npy"), [[1, 0.64], [0.64, 1]])


def test_importing_loads_no_other_package(python):
    loaded = python("""
        import sys
        files = {name: getattr(module, "__file__", None) for name, module in sys.modules.items()}
        print(*{name.split(".")[0] for name, file in files.items() if "-packages" in str(file)})
    """)
    assert {name for name in loaded.split() if not name.startswith("_")} <= {"numpy", "ketflow"}

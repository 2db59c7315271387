"""What can be proved of the CUDA device without a GPU."""

import importlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ketflow as kf
from ketflow import _native

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs NVRTC's wheel and GCC")

HERE = Path(__file__).parent
KERNELS = HERE.parents[1] / "crates/ketflow-cuda/kernels"
SANITIZE = ["-fsanitize=address,alignment,bounds,shift", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    """The environment in which ketflow takes the host shim for the NVIDIA driver."""
    folder = tmp_path_factory.mktemp("shim")
    # The scheduler switches stacks, which the sanitizer's own bookkeeping cannot follow.
    units = [["threads.cpp", "-fcf-protection=none"], ["driver.cpp", *SANITIZE]]
    units.append(["blas.cpp", *SANITIZE])
    for kernels in KERNELS.glob("*.cu"):
        for real, precision in [("float", "c64"), ("double", "c128")]:
            names = [f"-DKERNELS={kernels.name}", f"-DREAL={real}", f"-DPRECISION={precision}"]
            units.append(["module.cpp", *names, *SANITIZE, f"-I{KERNELS}"])

    def compiled(number):
        flags = ["-std=c++17", "-O1", "-g", "-fPIC", "-c", "-o", folder / f"{number}.o"]
        subprocess.run(["g++", *flags, *units[number]], cwd=HERE / "shim", check=True)
        return folder / f"{number}.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compiled, range(len(units))))
    link = ["-shared", "-Wl,-soname,libcuda.so", "-o", folder / "libcuda.so", *SANITIZE]
    subprocess.run(["g++", *objects, *link], check=True)
    (folder / "libcublas.so").symlink_to("libcuda.so")
    runtimes = (["g++", f"-print-file-name={name}"] for name in ("libasan.so", "libstdc++.so"))
    return {
        "LD_LIBRARY_PATH": str(folder),
        "LD_PRELOAD": " ".join(subprocess.check_output(ask, text=True).strip() for ask in runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",
        "KETFLOW_TEST_SHIM": "1",
    }


def with_system_nvrtc(shim):
    """The shim's environment, with NVRTC's wheel on the library path."""
    nvrtc = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc")
    return shim | {"LD_LIBRARY_PATH": f"{shim['LD_LIBRARY_PATH']}:{Path(nvrtc.abs_path).parent}"}


def test_the_kernels_and_driver_calls_on_the_host(shim):
    args = [sys.executable, "-m", "pytest", "-qxs", "-pno:cacheprovider", HERE / "on_device.py"]
    # The sanitizer's dlopen ignores the run path by which NVRTC finds its built-in functions.
    environment = os.environ | with_system_nvrtc(shim) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(args, env=environment, capture_output=True, text=True)
    print(done.stdout[-5000:], done.stderr[-5000:])
    assert done.returncode == 0


@pytest.mark.parametrize("architecture", [75, 90])
def test_nvrtc_compiles_every_kernel_without_spills(architecture):
    kf.devices()  # loads NVRTC from its wheel
    report = _native.compile_kernels(architecture)
    kernels = re.findall(rf"entry function '(\w+)' for 'sm_{architecture}'", report)
    assert len(kernels) == 50
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
    assert "warning" not in report


def test_without_a_driver_nothing_falls_back_to_the_cpu(python, command, tmp_path):
    printed = python(
        """
        try:
            kf.encode([1, 2], device="cuda")
        except kf.DeviceError as error:
            print(kf.devices(), error)
    """,
        CUDA_VISIBLE_DEVICES="",
    )
    assert re.match(r"\['cpu'\] .*use device=\"cpu\"", printed)
    (tmp_path / "in.csv").write_text("1,2\n")
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = command("encode", "in.csv", "-o", "out.npy", "--device=cuda", env=environment)
    assert (done.returncode, os.listdir(tmp_path)) == (1, ["in.csv"])


def test_without_nvrtc_the_error_says_what_to_install(python, shim, tmp_path):
    hider = tmp_path / "hide_nvrtc.so"
    subprocess.run(["g++", "-shared", "-fPIC", "-o", hider, HERE / "hide_nvrtc.cpp"], check=True)
    script = """
        import sys
        sys.modules["cuda.pathfinder"] = None
        try:
            print(kf.encode([1, 2], device="cuda").device)
        except kf.DeviceError as error:
            print(error)
    """
    environment = with_system_nvrtc(shim)
    assert python(script, **environment) == "cuda:0"
    environment["LD_PRELOAD"] += f" {hider}"
    assert "ketflow[cu13]" in python(script, **environment)

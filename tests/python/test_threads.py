"""The GIL, Ctrl-C, `fork` and the thread count."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from twins import random_rows

import ketflow as kf

# Minutes of work on any machine, in little memory.
ENDLESS = 'kf.encode(np.ones(({}, {})), "qiskit-zz:reps=1000", dtype="complex64")'


@pytest.mark.parametrize("shape", [(2**23, 4), (4096, 15), (1, 26)], ids=str)
def test_ctrl_c_from_a_python_thread_stops_a_long_call(python, shape):
    """That thread can only run, and see the call unfinished, if the GIL is released."""
    printed = python(
        f"""
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            while True:
                {ENDLESS.format(*shape)}
                print("finished")
        except KeyboardInterrupt:
            print("stopped", kf.encode(np.ones((9999, 4)))[-1, 0])
    """,
        KETFLOW_NUM_THREADS="2",
    )
    assert printed == "stopped (0.5+0j)"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a FIFO")
@pytest.mark.parametrize("written", [None, b"", b"1,2\n"])
def test_ctrl_c_stops_the_wait_for_a_silent_pipe(python, tmp_path, written):
    printed = python(
        f"""
        import os, pathlib, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pipes = [pathlib.Path({str(tmp_path)!r}, name) for name in ("a.csv", "b.csv")]
        for pipe in pipes:
            os.mkfifo(pipe)
        if {written is not None}:
            os.write(writer := os.open(pipes[0], os.O_RDWR), {written})
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            kf.read(pipes)
        except KeyboardInterrupt:
            # Nothing is left waiting to take a later writer's bytes.
            threading.Timer(0.1, pipes[1].write_text, ["3,4\\n"]).start()
            print(kf.read(pipes[1]))
        """,
        KETFLOW_NUM_THREADS="2",
    )
    assert printed == "[[3 4]]"


def test_ctrl_c_stops_a_call_of_a_few_long_tasks(python):
    printed = python(
        """
        import signal
        out = np.zeros((80, 2**15), "complex64")
        kf.encode(np.ones((0, 15)), "qiskit-zz:reps=1000", dtype=out.dtype)
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            kf.encode(np.ones((80, 15)), "qiskit-zz:reps=1000", dtype=out.dtype, out=out)
        except KeyboardInterrupt:
            print("stopped", out[-1].any())
    """,
        KETFLOW_NUM_THREADS="1",
    )
    assert printed == "stopped False"


def test_a_short_call_does_not_wait_for_a_long_one(python):
    printed = python(
        f"""
        import threading, time
        long = threading.Thread(target=lambda: {ENDLESS.format(4096, 15)}, daemon=True)
        long.start()
        time.sleep(0.3)
        print(kf.encode(np.ones((99999, 4)))[-1, 0], long.is_alive())
    """,
        KETFLOW_NUM_THREADS="2",
    )
    assert printed == "(0.5+0j) True"


@pytest.mark.parametrize(
    "call",
    [
        "kf.encode([[3.0, 4.0]])",
        "kf.encode(path)",
        "kf.write(path, kf.read(path))",
        "kf.kernel(np.ones((9, 2)), progress=True)",
        "list(kf.Loader(np.ones((99, 2)), batch_size=9))",
        "next(iter(kf.Loader(np.ones((64, 20)), 'qiskit-zz:reps=1000')))",
        ENDLESS.format(4096, 15),
    ],
)
def test_exit_while_daemon_threads_are_in_a_call(python, tmp_path, call):
    np.save(tmp_path / "a.npy", np.ones((9, 2)))
    script = f"""
        import pathlib, threading, time
        path = pathlib.Path({str(tmp_path)!r}, "a.npy")

        def work():
            while True:
                {call}

        for _ in range(2):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
        print("done")
    """
    for _ in range(3):
        assert python(script) == "done"


def test_an_exit_handler_can_still_wait_for_a_daemon_thread(python):
    printed = python("""
        import atexit, threading
        go = threading.Event()

        def work():
            print(sum(len(batch) for batch in batches if go.wait()))

        thread = threading.Thread(target=work, daemon=True)
        atexit.register(lambda: (go.set(), thread.join(60)))
        batches = kf.Loader(np.ones((9, 2)), batch_size=1)
        thread.start()
    """)
    assert printed == "9"


def test_several_python_threads():
    inputs = [random_rows("qiskit-zz", 300, 9, seed) for seed in range(6)]
    want = [kf.encode(rows, "qiskit-zz") for rows in inputs]

    def agrees(turn):
        return np.array_equal(kf.encode(inputs[turn % 6], "qiskit-zz"), want[turn % 6])

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(agrees, range(120)))


def test_fork_while_another_thread_encodes(python):
    printed = python(
        """
        import os, signal, threading
        rows = np.random.default_rng(0).normal(size=(2000, 8))
        want, done = kf.encode(rows, "angle").numpy(), threading.Event()

        def keep_busy():
            while not done.is_set():
                kf.encode(rows, "angle")

        threading.Thread(target=keep_busy).start()
        codes = set()
        for _ in range(30):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if np.array_equal(kf.encode(rows, "angle"), want) else 1)
            codes.add(os.waitpid(child, 0)[1])
        done.set()
        print(codes)
    """,
        KETFLOW_NUM_THREADS="3",
    )
    assert printed == "{0}"


def test_the_thread_count(python, set_threads):
    assert (
        python("print(kf.get_num_threads())", KETFLOW_NUM_THREADS="7", OMP_NUM_THREADS="1") == "7"
    )
    assert python("print(kf.get_num_threads())", OMP_NUM_THREADS="1") == "1"
    with pytest.raises(AssertionError, match="KETFLOW_NUM_THREADS is a count"):
        python("kf.encode([1, 2])", KETFLOW_NUM_THREADS="many")
    set_threads(3)
    assert kf.get_num_threads() == 3
    with pytest.raises(ValueError, match="at least 1"):
        kf.set_num_threads(0)


def test_ctrl_c_stops_a_long_backward_pass(python):
    printed = python("""
        import os, signal, threading, torch
        from ketflow.torch import Encoder
        x = torch.rand(1, 18, requires_grad=True)
        loss = Encoder("qiskit-zz:reps=1000")(x).real.sum()
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            loss.backward()
        except KeyboardInterrupt:
            print(x.grad)
    """)
    assert printed == "None"


def test_a_layer_runs_on_torchs_threads_but_not_after_a_fork(python):
    printed = python(
        """
        import os, signal, torch
        from ketflow.torch import Layer, _threads, kernel
        layer = Layer("qiskit-zz")
        x = torch.rand(300, 9, requires_grad=True)

        def results():
            means, gram = layer(x), kernel(x, encoding="qiskit-zz")
            upstream = [torch.ones(1).expand_as(part) for part in (means, gram)]
            gradient = torch.autograd.grad([means, gram], x, upstream)[0]
            return [part.detach().numpy().tobytes() for part in (means, gram, gradient)]

        torch.set_num_threads(1)
        want = results()
        torch.set_num_threads(3)
        print(_threads.THREADS is not None, results() == want)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if results() == want else 1)
        print(os.waitpid(child, 0)[1])
    """,
        KETFLOW_NUM_THREADS="4",
    )
    assert printed.split() == ["True", "True", "0"]


def test_ctrl_c_stops_torchs_threads(python):
    printed = python(
        """
        import os, signal, threading, torch
        from ketflow.torch import Layer
        torch.set_num_threads(2)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            Layer("qiskit-zz:reps=1000")(torch.rand(1000, 18))
        except KeyboardInterrupt:
            print("stopped")
    """,
        KETFLOW_NUM_THREADS="2",
    )
    assert printed == "stopped"

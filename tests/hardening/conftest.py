import pytest


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def refusal(python):
    """The error of a call in a fresh process that has 1 GiB and ten seconds of processor time."""

    def run(call):
        script = f"""
            import resource
            resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
            resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
            try:
                {call}
            except (ValueError, MemoryError) as error:
                print(f"{{type(error).__name__}}: {{error}}")
        """
        return python(script, KETFLOW_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")

    return run

"""Whether the threads that other libraries have started may be gone."""

import os
import sys

# A worker may import ketflow only after it has been forked.
_processes = sys.modules.get("multiprocessing")
_may_be_forked = _processes is not None and _processes.parent_process() is not None


def may_be_forked() -> bool:
    return _may_be_forked


def _note_fork() -> None:
    global _may_be_forked
    _may_be_forked = True


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)

"""A line on stderr that says how far a call has come. Rust decides when it is drawn."""

import sys
from datetime import timedelta


def draw(name: str, done: int, total: int, seconds: float, is_asked: bool) -> bool:
    """Draw the line if it is asked for or stderr is a terminal, and tell whether it was."""
    # It may be None, or a logger with little but `write`.
    if not is_asked and not (hasattr(sys.stderr, "isatty") and sys.stderr.isatty()):
        return False
    left = timedelta(seconds=round(seconds * (total - done) / done))
    line = f"{name}: {100 * done // total}%, {left} left"
    print(f"\r{line:40}", end="", file=sys.stderr, flush=True)
    return True


def end_line() -> None:
    print(file=sys.stderr)

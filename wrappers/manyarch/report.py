"""Text for people to read."""

import sys
from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]]) -> str:
    """Indented, left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def say(message: str) -> None:
    """Progress, on standard error so that results can be piped."""
    # One write, so that threads do not share a line.
    print(f"manyarch: {message}\n", end="", file=sys.stderr, flush=True)

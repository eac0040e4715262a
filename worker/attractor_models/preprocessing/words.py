"""Pieces of the messages about a user's rows."""

from collections.abc import Iterable


def some(names: Iterable[object], most: int = 5) -> str:
    """A short list for a message."""
    names = list(names)
    shown = ", ".join(repr(name[:80] if isinstance(name, str) else name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"

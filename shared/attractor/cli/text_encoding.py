"""Accented text under a locale that has no place for it."""

import io
import os
import sys


def accept_any_text() -> None:
    """Under an ASCII locale, starts the command again in Python's UTF-8 mode, which its children inherit.

    That covers arguments, file names and output at once. Under other locales, a character that the terminal
    lacks is written as an escape.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

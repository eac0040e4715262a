"""Plug-ins as seen by processes that never run them: where they are, and what they offer."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory

from attractor.records.plugin import PluginRecord
from attractor.settings import Settings

_IMPORT_LIMIT = 120  # Seconds.


def sources() -> list[str]:
    """The files and modules in ATTRACTOR_PLUGINS, then the modules that installed packages name."""
    listed = Settings().plugins.replace(os.pathsep, ",").split(",")
    installed = sorted(entry.module for entry in entry_points(group="attractor.plugins"))
    return list(dict.fromkeys(filter(None, [*map(str.strip, listed), *installed])))


def is_file(source: str) -> bool:
    return source.endswith(".py") or os.sep in source


def short_name(source: str) -> str:
    """What users are told. The folders of a server are none of their business."""
    return Path(source).name if is_file(source) else source


def describe() -> list[PluginRecord]:
    """Each plug-in is imported in a process of its own, where a crash or a hang harms nothing else."""
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(_describe, sources()))
    owners: dict[str, str] = {}
    for record in records:
        if taken := [each.name for each in record.offers if each.name in owners]:
            record.failure = f"{owners[taken[0]]} already offers the name {taken[0]!r}. Choose another."
            record.offers = []
        owners |= {each.name: record.source for each in record.offers}
    return records


def _describe(source: str) -> PluginRecord:
    with TemporaryDirectory() as folder:
        answer = Path(folder, "record.json")
        command = [sys.executable, "-P", "-m", "attractor_models.plugins.describe", source, str(answer)]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, timeout=_IMPORT_LIMIT
            )
        except subprocess.TimeoutExpired:
            failure = f"Importing it took over {_IMPORT_LIMIT} s. Move its long work into a function."
        else:
            if answer.exists():
                return PluginRecord.model_validate_json(answer.read_bytes())
            failure = f"Importing it ended the process, with status {done.returncode}. The log may say why."
    return PluginRecord(source=short_name(source), failure=failure)

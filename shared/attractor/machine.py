"""How much memory this process may use."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def memory(root: Path = Path("/")) -> int:
    """The machine's bytes, or fewer where a container, a systemd unit or a batch system sets a limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _limit_files(root):
        with suppress(OSError, ValueError):  # No limit is written `max`.
            limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(root: Path) -> list[Path]:
    """Of this process's control group and of each group above it, in versions 2 and 1 of cgroups."""
    groups, files = root / "proc/self/cgroup", []
    for line in os.fsdecode(groups.read_bytes()).splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            files += [root / "sys/fs/cgroup" / controllers / each / name for each in (own, *own.parents)]
    return files

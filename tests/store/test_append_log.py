"""The embedded server, started on a log that has been damaged."""

import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import redis

from attractor.stack.children import Server, server_command
from tests.stacks import until

COUNT = 400
SNAPSHOT, COMMANDS, MANIFEST = (
    f"appendonlydir/appendonly.aof.{ending}" for ending in ("1.base.rdb", "1.incr.aof", "manifest")
)


@contextmanager
def serving(folder):
    lifeline, holder = os.pipe()
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        socket = Path(short, "redis")
        server = Server("server", server_command(folder, socket), dict(os.environ), lifeline, folder=folder)
        server.keep_alive()
        client = redis.Redis(unix_socket_path=str(socket), decode_responses=True, retry=None)

        def answers():
            assert server.process.poll() is None, (folder / "server.log").read_text()
            with suppress(redis.ConnectionError):
                return client.ping()

        try:
            until(answers)
            yield client
        finally:
            server.ask_to_stop()
            server.wait()
            os.close(lifeline)
            os.close(holder)


def value(number):
    return f"{number:0200}"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("valkey")
    with serving(folder) as client:
        for number in range(COUNT):
            client.pipeline().rpush("values", value(number)).incr("count").execute()
    return folder


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "valkey")


def survivors(folder):
    """However many there are, they are the first ones, unchanged, and of whole transactions."""
    with serving(folder) as client:
        values = client.lrange("values", 0, -1)
        assert values == [value(number) for number in range(int(client.get("count") or 0))]
        return len(values)


DAMAGE = {
    "zeros appended": (COMMANDS, lambda old: old + bytes(4096), COUNT),
    "a torn write": (COMMANDS, lambda old: old + b"*1\r\n$5\r\nMULTI\r\n*3\r\n$5\r\nRPU", COUNT),
    "a zeroed tail": (COMMANDS, lambda old: old[:-100] + bytes(100), COUNT - 1),
    "cut in half": (COMMANDS, lambda old: old[: len(old) // 2], COUNT // 2 - 1),
    "cut between commands": (COMMANDS, lambda old: old[: old.rindex(b"*1\r\n$5\r\nMULTI")], COUNT - 1),
    "a changed digit": (COMMANDS, lambda old: old.replace(b"000300\r", b"000999\r"), COUNT // 2),
    "an empty manifest": (MANIFEST, lambda old: b"", COUNT),
    "half a manifest": (MANIFEST, lambda old: old.splitlines(True)[0], COUNT),
    "zeros after the snapshot": (SNAPSHOT, lambda old: old + bytes(100), COUNT),
    "half a snapshot": (SNAPSHOT, lambda old: old[: len(old) // 2], 0),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_log_is_mended_and_named_and_its_original_kept(folder, kind, caplog):
    name, change, least = DAMAGE[kind]
    path = folder / name
    path.write_bytes(damaged := change(path.read_bytes()))
    assert (count := survivors(folder)) >= least
    (original,) = folder.glob("damaged-*")
    assert (original / path.name).read_bytes() == damaged
    assert str(path) in caplog.text and str(original) in caplog.text
    assert survivors(folder) == count and len(caplog.records) == 1


@pytest.mark.parametrize(
    "kind", ["zeros appended", "a zeroed tail", "zeros after the snapshot", "half a snapshot"]
)
def test_a_log_without_checksums_is_mended_too(folder, kind):
    for sums in folder.glob("*/*.sums"):
        sums.unlink()
    name, change, least = DAMAGE[kind]
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    assert survivors(folder) == least


def test_a_sound_log_is_left_alone_after_a_rewrite_or_the_loss_of_its_checksums(folder, caplog):
    (folder / f"{COMMANDS}.sums").write_bytes(bytes(40))
    with serving(folder) as client:
        client.bgrewriteaof()
        until(lambda: not client.info("persistence")["aof_rewrite_in_progress"])
        client.set("later", 1)
    assert survivors(folder) == COUNT and not caplog.records

"""A TCP proxy between two loopback ports, which breaks and slows traffic on demand."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Link:
    """`url` is the server's own, with the proxy's port in it.

    An outage is `refused` (connections are cut), `silent` (bytes vanish) or `busy` (HTTP gets a 503).
    `rate` limits all connections together, in bytes a second each way.
    `cut_after` breaks every connection once the server has sent that many bytes on it.
    `lose_reply_to` starts a `refused` outage as soon as the server answers a request that holds these bytes.
    """

    def __init__(self, server_url):
        self._server_url, self._port = server_url, urlsplit(server_url).port
        self.fault = self.rate = self.cut_after = self.lose_reply_to = None
        self.turned_away = 0
        self._open, self._free_at = set(), {"up": 0, "down": 0}
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.url = self._server_url.replace(f":{self._port}", f":{self._server.sockets[0].getsockname()[1]}")
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        async def close():
            self._server.close()
            self._cut()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextmanager
    def outage(self, fault="refused"):
        self.fault, self.turned_away = fault, 0
        if fault != "silent":
            self._loop.call_soon_threadsafe(self._cut)
        try:
            yield self
        finally:
            self.fault = None

    def _cut(self):
        for writer in list(self._open):
            writer.transport.abort()

    async def _serve(self, from_client, to_client):
        writers = [to_client]
        self._open.add(to_client)
        with suppress(OSError, TimeoutError):
            if self.fault in ("refused", "busy"):
                self.turned_away += 1
                if self.fault == "busy":
                    await from_client.read(2**16)
                    to_client.write(_BUSY)
                    await asyncio.wait_for(from_client.read(), 1)
            else:
                from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
                writers.append(to_server)
                self._open.add(to_server)
                state = {"deaf": False, "doomed": False}
                await asyncio.gather(
                    self._pump("up", from_client, to_server, state),
                    self._pump("down", from_server, to_client, state),
                )
        for writer in writers:
            writer.close()
            self._open.discard(writer)

    async def _pump(self, way, reader, writer, state):
        passed = 0
        with suppress(OSError):
            while chunk := await reader.read(2**16):
                if self.fault == "silent" or state["deaf"]:  # A stream with a hole in it never recovers.
                    state["deaf"] = True
                    self.turned_away += 1
                    continue
                if way == "up" and self.lose_reply_to and self.lose_reply_to in chunk:
                    state["doomed"], self.lose_reply_to = True, None
                if way == "down" and state["doomed"]:
                    self.fault = "refused"
                    self._cut()
                    break
                if rate := self.rate:
                    self._free_at[way] = max(self._free_at[way], time.monotonic()) + len(chunk) / rate
                    await asyncio.sleep(self._free_at[way] - time.monotonic())
                writer.write(chunk)
                await writer.drain()
                if way == "down" and self.cut_after and (passed := passed + len(chunk)) > self.cut_after:
                    break
        writer.close()

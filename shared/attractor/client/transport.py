"""HTTP to the service: the token, retries through a restart, and problems raised as exceptions."""

import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
from pydantic import ValidationError

from attractor.errors import AttractorError, InvalidInput, QueueFull, TooLarge, Unavailable
from attractor.records.problem import Problem
from attractor.settings import LOOPBACK

_PAGE = 200
SILENCE = 90  # Seconds without a byte, after which a request is sent again.


def segment(name: str) -> str:
    """Escapes a name, so that it is one segment of a URL's path whatever characters it holds."""
    return quote(name, safe="").replace(".", "%2E")


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in LOOPBACK


class Transport:
    def __init__(self, url: str, token: str | None, patience: float):
        if urlsplit(url).scheme not in ("http", "https"):
            raise InvalidInput(f"The service's URL must start with http:// or https://, and it is {url!r}.")
        self.url, self.patience = url, patience
        self._reached = False
        self._http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(SILENCE, connect=5),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            trust_env=not is_loopback(url),  # The token must not travel to a proxy to reach this machine.
            verify=_trust(url),
        )

    def close(self) -> None:
        self._http.close()

    @property
    def closed(self) -> bool:
        return self._http.is_closed

    def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        """Every request must be safe to repeat, as a submit is with its idempotency key."""
        return self._send(method, path, False, options)

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        with closing(self._send(method, path, True, options)) as response:
            yield response

    def pages(self, path: str, limit: int | None = None, **filters: str | None) -> list[dict[str, Any]]:
        """Up to `limit` items of a listing, following its cursors."""
        items: list[dict[str, Any]] = []
        query = {name: value for name, value in filters.items() if value is not None}
        while limit is None or len(items) < limit:
            size = _PAGE if limit is None else min(_PAGE, limit - len(items))
            page = self.request("GET", path, params={**query, "limit": size}).json()
            items += page["items"]
            if not page["next"]:
                break
            query["cursor"] = page["next"]
        return items

    def _send(self, method: str, path: str, stream: bool, options: dict[str, Any]) -> httpx2.Response:
        if self.closed:
            raise Unavailable(
                "This client is closed. Fetch what you need inside its `with` block, or keep it open, as "
                "`lab = attractor.local()` does. `lab.jobs.get(job.id)` gives the job on a new client."
            )
        failing_since, pause = None, 0.05
        while True:
            try:
                response = self._http.send(self._http.build_request(method, path, **options), stream=stream)
                self._reached = True
                if response.is_success:
                    return response
                response.read()
                error = _exception(response)
            except httpx2.TransportError as cause:
                if untrusted := _certificate_error(cause):
                    raise Unavailable(
                        f"The certificate of {self.url} is not trusted ({untrusted.verify_message}). If your "
                        "own authority signed it, set SSL_CERT_FILE to that authority's certificate."
                    ) from None
                remedy = "Check ATTRACTOR_URL, or start a service with `attractor serve`."
                error = Unavailable(f"No answer from {self.url} ({cause or type(cause).__name__}). {remedy}")
            failing_since = failing_since or time.monotonic()
            # A service that has never answered is more likely a wrong address than a restart.
            patience = self.patience if self._reached else min(self.patience, 5)
            if not isinstance(error, Unavailable) or time.monotonic() - failing_since + pause > patience:
                raise error
            time.sleep(max(pause, 1) if isinstance(error, QueueFull) else pause)
            pause = min(2 * pause, 1)


def _trust(url: str) -> ssl.SSLContext:
    """The system's authorities, or SSL_CERT_FILE's. They are slow to read, and plain HTTP needs none."""
    is_secure = urlsplit(url).scheme == "https"
    return httpx2.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    if error is None or isinstance(error, ssl.SSLCertVerificationError):
        return error
    return _certificate_error(error.__cause__ or error.__context__)


def _exception(response: httpx2.Response) -> AttractorError:
    try:
        return Problem.model_validate_json(response.content).exception()
    except ValidationError:  # A proxy answered, or another program.
        said = f"{response.url} answered {response.status_code} {response.reason_phrase}."
    if response.status_code in (502, 503, 504):
        return Unavailable(said)
    if response.status_code == 413:
        return TooLarge(f"{said} Raise the proxy's limit, which in nginx is `client_max_body_size`.")
    return AttractorError(f"{said} Check the scheme, port and path prefix in the service's URL.")

"""An S3 bucket over a link that may be slow or broken. Every call goes through `outage.outlast`."""

import logging
import math
import os
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

from obstore.exceptions import BaseError, GenericError
from obstore.store import S3Store

from attractor.errors import AttractorError, StoreDown
from attractor.store.outage import outlast

log = logging.getLogger(__name__)


_SILENCE = 16  # Seconds without a byte, after which a connection counts as broken.
# An upload gets no reply until its last byte has arrived, so its timeout assumes this slowest rate.
_SLOWEST_BYTES_A_SECOND = 2**13
_PART_BYTES, _PARTS_AT_ONCE = 5 * 2**20, 4
_PAGE = 1000

# Once it is given any option for its client, obstore no longer reads these from the AWS_* variables.
_CLIENT_OPTIONS = """
    allow_http allow_invalid_certificates connect_timeout default_content_type http1_only http2_only
    http2_keep_alive_interval http2_keep_alive_timeout http2_keep_alive_while_idle pool_idle_timeout
    pool_max_idle_per_host proxy_url proxy_ca_certificate proxy_excludes randomize_addresses
    timeout user_agent
"""

_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")
# S3 sends these errors with status 400, although they are temporary.
_PASSING_CODES = ("RequestTimeout", "IncompleteBody", "NoSuchUpload")
_CHECK = "Check ATTRACTOR_BLOB_URL and the AWS_* variables. `attractor doctor` tries them."


class Bucket:
    """Raises StoreDown for a temporary failure, and AttractorError for a refusal."""

    def __init__(self, url: str):
        self._url, self._client = url, cache(partial(_client, url, _profile()))

    def put(self, key: str, file: Path) -> None:
        in_flight = min(file.stat().st_size, _PART_BYTES * _PARTS_AT_ONCE)
        # Powers of two, so that a few clients and their connections serve every size.
        silence = 2 ** math.ceil(math.log2(max(_SILENCE, in_flight / _SLOWEST_BYTES_A_SECOND)))
        parts = {"chunk_size": _PART_BYTES, "max_concurrency": _PARTS_AT_ONCE}
        self._call(lambda: self._client(silence).put(key, file, **parts))

    def get(self, key: str, file: Path) -> bool:
        """False if there is no such key."""
        with file.open("wb") as copy:
            return self._call(lambda: self._get_rest(key, copy))

    def _get_rest(self, key: str, copy: IO[bytes]) -> bool:
        """A file never changes, so a broken download goes on where it was, for as long as it advances."""
        size = None
        while (start := copy.tell()) != size:
            try:
                # One byte is read twice, since a range that starts at the file's end would be refused.
                options = {"range": {"offset": copy.seek(start - 1)}} if start else {}
                answer = self._client(_SILENCE).get(key, options=options)
                size = answer.meta["size"]
                copy.writelines(answer.stream(min_chunk_size=2**16))
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return False
            except GenericError:
                if copy.tell() <= start:
                    copy.seek(start)
                    raise
        return True

    def delete(self, key: str) -> None:
        self._call(lambda: self._client(_SILENCE).delete(key))

    def list(self, folder: str) -> Iterator[tuple[str, float, int]]:
        """Each key, with the time of its writing and its size."""

        def page(after: str | None) -> Any:
            return next(iter(self._client(_SILENCE).list(folder, offset=after, chunk_size=_PAGE)), [])

        after = None
        while entries := self._call(partial(page, after)):
            yield from ((each["path"], each["last_modified"].timestamp(), each["size"]) for each in entries)
            if len(entries) < _PAGE:
                return
            after = entries[-1]["path"]

    def _call[T](self, step: Callable[[], T]) -> T:
        def once() -> T:
            try:
                return step()
            except (BaseError, FileNotFoundError) as error:  # The second is obstore's 404.
                log.debug("S3 did not serve a call: %s", error)
                raise _translate(error, self._url) from None

        return outlast(once)


def _translate(error: Exception, url: str) -> AttractorError:
    """obstore tells a server's fault from a refusal only in its text."""
    text = str(error)
    status, code = (found[1] if (found := sign.search(text)) else "" for sign in (_STATUS, _CODE))
    said = f"{status} {code}".strip()
    if "BadScheme" in text:
        return AttractorError("The S3 endpoint is plain HTTP. Use https://, or set AWS_ALLOW_HTTP=true.")
    if "redirect" in text.lower():
        return AttractorError(f"The bucket of {url} is in another region. Set AWS_REGION to it.")
    if "/latest/" in text:  # For lack of keys, obstore has asked a cloud machine's metadata service.
        return StoreDown("S3 has no credentials. Set AWS_ACCESS_KEY_ID and its secret, or AWS_PROFILE.")
    passes = status.startswith("5") or status in ("408", "429") or code in _PASSING_CODES
    if passes or (not status and isinstance(error, GenericError)):
        return StoreDown(f"S3 answers {said}." if said else "S3 does not answer.")
    return AttractorError(f"S3 refuses {url} ({said or text.splitlines()[0]}). {_CHECK}")


def _client(url: str, profile: dict[str, Any], silence: int) -> Any:
    """An obstore client. Its few quick retries cover a dropped connection or one part of a large file."""
    is_large = silence * _SLOWEST_BYTES_A_SECOND > _PART_BYTES
    client: Any = {"timeout": timedelta(days=30), "read_timeout": timedelta(seconds=silence)}
    for name in _CLIENT_OPTIONS.split():
        if value := os.environ.get(f"AWS_{name.upper()}"):
            client[name] = value
    retry: Any = {
        "max_retries": 3,
        "retry_timeout": timedelta(seconds=240 if is_large else 4),
        "backoff": {"init_backoff": timedelta(seconds=0.05), "max_backoff": timedelta(seconds=0.5)},
    }
    return S3Store.from_url(url, client_options=client, retry_config=retry, **profile)


def _profile() -> dict[str, Any]:
    """obstore reads only variables. boto3 reads the profile that AWS_PROFILE names, of whatever kind."""
    if not (name := os.environ.get("AWS_PROFILE")):
        return {}
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    def unusable(cause: object) -> AttractorError:
        return AttractorError(f"AWS_PROFILE={name} cannot be used ({cause}). Correct it, or unset it.")

    try:
        session = boto3.Session(profile_name=name)
        if not (source := session.get_credentials()):
            raise unusable("it has no credentials")
        own = session._session.get_scoped_config()
    except (BotoCoreError, ClientError) as error:
        raise unusable(error) from None

    def credentials() -> dict[str, Any]:
        keys = source.get_frozen_credentials()  # boto3 renews those that are about to expire.
        expires = datetime.now(UTC) + timedelta(minutes=10)
        secret = {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key}
        return secret | {"token": keys.token, "expires_at": expires}

    options = {"credential_provider": credentials}
    for option, value, variables in (
        ("region", session.region_name, ("AWS_REGION", "AWS_DEFAULT_REGION")),
        ("endpoint", own.get("endpoint_url"), ("AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3")),
    ):
        if value and not any(map(os.environ.get, variables)):
            options[option] = value
    return options

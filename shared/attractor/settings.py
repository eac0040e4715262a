"""Every setting, read from `ATTRACTOR_*` variables."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from platformdirs import user_data_path
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from attractor import durable
from attractor.errors import InvalidInput, Unavailable

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SHORTEST_TOKEN = 16


class Settings(BaseModel):
    """Importing pydantic-settings for this would add a tenth to the start of every command."""

    model_config = ConfigDict(extra="forbid", validate_default=True)

    home: Path = Field(
        default_factory=lambda: user_data_path("attractor"),
        description="The folder that holds all local state. By default, the user's data folder.",
    )
    url: str | None = Field(None, description="The service that the SDK and CLI use, if not the local one.")
    token: str | None = Field(None, repr=False, description="The bearer token, if not the one in the home.")
    redis_url: str | None = Field(
        None, repr=False, description="A Redis or Valkey server to use in place of the embedded one."
    )
    allow_redis_data_loss: bool = Field(
        False, description="Start even if that server's settings let it forget accepted jobs."
    )
    blob_url: str | None = Field(
        None, description="Where files are kept: a folder or `s3://bucket/prefix`. By default, in the home."
    )
    data_path: Path | None = Field(
        None, description="A folder with `mnist/` and `fashion-mnist/` IDX files, in place of downloads."
    )
    data_mirror: str | None = Field(
        None, description="A URL to download them from, as `URL/mnist/FILE.gz`, in place of the usual hosts."
    )
    host: str = Field("127.0.0.1", description="The address that the API listens on.")
    port: int = Field(
        8750, ge=0, le=65535, description="The port that the API listens on. With 0, it takes a free one."
    )
    allowed_hosts: str = Field(
        "",
        description="The host names that clients may use besides loopback, as `name` or `name:port`, "
        "separated by commas.",
    )
    public_url: str | None = Field(
        None,
        pattern=r"^https?://[^/\s]+",
        description="The address at which users reach the service, for sign-in links. Its host is allowed.",
    )
    oidc_issuer: str | None = Field(
        None,
        pattern=r"^https?://",
        description="The issuer URL of an OpenID Connect provider to sign in with.",
    )
    oidc_client_id: str | None = Field(None, description="The client id that the provider gave the service.")
    oidc_client_secret: str | None = Field(
        None, repr=False, description="The client secret that the provider gave the service."
    )
    oidc_claim: str = Field(
        "email",
        description="The claim that identifies a user: `email`, or a claim that holds the user's name.",
    )
    quota_bytes: int = Field(
        2 * 10**9, ge=0, description="The bytes that each user may store. The administrator has no quotas."
    )
    quota_jobs: int = Field(
        500, ge=0, description="How many unfinished jobs each user may have, counting the children of sweeps."
    )
    quota_hours: float = Field(
        20, ge=0, description="The hours of running time that each user may use in seven days."
    )
    expire_days: float | None = Field(
        None,
        gt=0,
        description="Delete a job this many days after it ends, unless it is shared. By default, jobs "
        "are kept.",
    )
    plugins: str = Field(
        "", description="Python files or modules with your own rules and models, separated by commas."
    )
    quick_slots: int = Field(
        2, ge=1, description="How many jobs the quick lane runs at once. Each has one thread."
    )
    cpu_slots: int = Field(
        1, ge=1, description="How many jobs the cpu lane runs at once. They share its cores."
    )
    threads: int | None = Field(
        None, ge=1, description="How many cores the cpu lane uses. By default, it uses all of them."
    )
    warm_up: bool = Field(
        True,
        description="Load and compile the usual models while idle. Turning it off saves memory, but "
        "first jobs are slower.",
    )
    max_unfinished: int = Field(
        10_000,
        ge=1,
        description="The most unfinished jobs in the whole service. Past it, a new job is refused with 429.",
    )
    max_upload_bytes: int = Field(8 * 2**30, ge=1, description="The size of the largest upload.")
    blob_cache_bytes: int = Field(
        10 * 2**30, ge=0, description="The bytes of disk to use for local copies of S3 files."
    )
    lease: float = Field(8, ge=1, description="Seconds of silence after which a running job counts as lost.")
    turn: float = Field(
        10, ge=0.1, description="Seconds that a job runs before it gives way to one that is due."
    )
    checkpoint_interval: float = Field(30, ge=0, description="Seconds between checkpoints of long training.")

    def __init__(self, **given: Any):
        variables = {name: os.environ.get(f"ATTRACTOR_{name.upper()}") for name in Settings.model_fields}
        try:
            super().__init__(**{name: text for name, text in variables.items() if text} | given)
        except ValidationError as error:
            messages = {
                f"ATTRACTOR_{str(each['loc'][0]).upper()}": f"{each['msg']}." for each in error.errors()
            }
            raise InvalidInput.of_fields(messages) from None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    def folder(self, *parts: str) -> Path:
        """A folder in the home. A home made here is for its owner alone."""
        folder = self.home.joinpath(*parts)
        with self._writing(folder):
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def open_to_append(self, name: str) -> IO[str]:
        """A lock or a log in the home."""
        with self._writing(self.home / name):
            return (self.folder() / name).open("a")

    @contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "Let this user write there, or set ATTRACTOR_HOME to a folder that it can write."
            remedy = durable.remedy(error.errno) if error.errno in durable.FULL else remedy
            raise Unavailable(f"Cannot write {path} ({error.strerror}). {remedy}") from None

    def shared_redis(self) -> str:
        if not self.redis_url:
            raise Unavailable(
                "Set ATTRACTOR_REDIS_URL, or use `attractor serve`, which starts its own server."
            )
        return self.redis_url

    def stored_token(self) -> str | None:
        path = self.home / "token"
        if not path.exists():
            return None
        token = path.read_bytes().decode(errors="replace").strip()
        if not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()):
            raise Unavailable(f"{path} is damaged. Delete it, and restart the service to get a new token.")
        return token

    def service_token(self) -> str:
        """The token that the API demands, generated at first start."""
        if token := self.token or self.stored_token():
            return token
        path = self.folder() / "token"
        with self._writing(path), tempfile.NamedTemporaryFile("w", dir=self.home) as draft:  # mode 0600
            draft.write(secrets.token_hex(24))
            draft.flush()
            durable.sync(Path(draft.name))
            # A link, unlike a rename, lets only one of several starting processes win.
            with suppress(FileExistsError):
                os.link(draft.name, path)
        return path.read_text().strip()

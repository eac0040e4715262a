"""Users of the shared service, who leave nothing behind."""

import secrets
from contextlib import contextmanager

import httpx2

import attractor
from attractor.home import running
from attractor.settings import Settings
from attractor_api import app as api


@contextmanager
def user_of(lab, name, **fields):
    """A client with its `account`, and with `http`, which follows no redirect and raises no refusal."""
    account = lab.users.add(f"{name}-{secrets.token_hex(3)}", **fields)
    try:
        with (
            attractor.Client(lab.url, account.token) as client,
            plain_http(lab, account.token) as client.http,
        ):
            client.account, client.name = account, account.name
            yield client
    finally:
        lab.users.remove(account, delete_work=True)


def plain_http(lab, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.Client(base_url=lab.url, headers=headers, timeout=60, trust_env=False)


def second_api(monkeypatch, **settings):
    """Another API on the stores of the shared service, in this process."""
    monkeypatch.setattr(api, "take_plugins_from", lambda _: None)  # That would outlast the test.
    return api.create_app(Settings(redis_url=running(Settings().home).redis_url, **settings))

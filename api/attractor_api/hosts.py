"""Which `Host` and `Origin` headers belong to this service."""

from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from attractor.errors import InvalidInput
from attractor.settings import LOOPBACK, Settings

_USUAL_PORTS = {"http": 80, "https": 443}


class _Address(NamedTuple):
    name: str
    port: int | None


class Hosts:
    def __init__(self, settings: Settings):
        self._allowed = {_Address(name.lower(), None) for name in (*LOOPBACK, settings.host)}
        self._allowed |= {_entry(text) for text in settings.allowed_hosts.replace(",", " ").split()}
        self._allowed |= {_entry(settings.public_url)} if settings.public_url else set()
        self._allowed = {address for address in self._allowed if address.name != "0.0.0.0"}
        self._names = {address.name for address in self._allowed}

    def is_allowed(self, host: str) -> bool:
        """An entry without a port allows every port. A Host without one may have lost it in a proxy."""
        if not (address := _address(host)):
            return False
        if address.port is None:
            return address.name in self._names
        return address in self._allowed or _Address(address.name, None) in self._allowed

    def is_own_origin(self, origin: str, host: str, fetch_site: str | None) -> bool:
        """Whether the page that sent a request is one of this service's.

        Another port of the same name is another program. So where a proxy has dropped the port from Host,
        the origin's port must be listed, or the browser must vouch for it in `Sec-Fetch-Site`, which no
        page can set.
        """
        scheme, _, authority = origin.partition("://")
        page, service = _address(authority), _address(host)
        if not page or not service or page.name != service.name:
            return False
        if service.port is None:
            return page.port is None or page in self._allowed or fetch_site == "same-origin"
        return service.port == (page.port or _USUAL_PORTS.get(scheme))


def is_ip_address(host: str) -> bool:
    """DNS rebinding needs a name, so it cannot send such a Host."""
    address = _address(host)
    return address is not None and _is_ip(address.name)


def _is_ip(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _address(authority: str) -> _Address | None:
    try:
        parts = urlsplit(f"//{authority}")
        is_plain = parts.netloc == authority and "@" not in authority
        return _Address(parts.hostname, parts.port) if is_plain and parts.hostname else None
    except ValueError:
        return None


def _entry(text: str) -> _Address:
    """A name or an IP address, perhaps with a port, or the URL that holds them."""
    if _is_ip(text):
        return _Address(text.lower(), None)
    if address := _address(text.split("://")[-1].partition("/")[0]):
        return address
    message = f"{text!r} is not a host. Write a name, or a name and a port, such as lab.example:8443."
    raise InvalidInput(message, field="ATTRACTOR_ALLOWED_HOSTS")

"""A sign-in link carries a ticket that soon expires, so that no terminal or log holds the token."""

import hashlib
import hmac
import time

LIFETIME = 3600


def sign_in_link(url: str, token: str) -> str:
    """The administrator's. A user's ticket is kept with the account."""
    return link_with(url, _ticket(token, str(int(time.time()) + LIFETIME)))


def link_with(url: str, ticket: str) -> str:
    """A browser never sends the part after #."""
    return f"{url.rstrip('/')}/sign-in#ticket={ticket}"


def is_valid(ticket: str, token: str) -> bool:
    expires = ticket.partition(".")[0]
    if not (expires.isascii() and expires.isdecimal() and len(expires) < 15) or int(expires) < time.time():
        return False
    return hmac.compare_digest(ticket.encode(errors="replace"), _ticket(token, expires).encode())


def _ticket(token: str, expires: str) -> str:
    return (
        f"{expires}.{hmac.new(token.encode(), f'ticket {expires}'.encode(), hashlib.sha256).hexdigest()[:32]}"
    )

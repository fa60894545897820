"""A server's URL and its key, checked before anything is sent."""

import ipaddress
import os
import re
from urllib.parse import SplitResult, parse_qsl, urlsplit

from robustkit.core.errors import InputError
from robustkit.core.redaction import names_a_secret

_WAY_OUT = "Put the key in an environment variable, and give that variable's name to {}."


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.strip().lower().startswith(("http://", "https://"))


def checked_url(url: str, key_option: str) -> SplitResult:
    """A run saves its URL, so one that holds a secret is refused without being repeated."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.hostname and parts.port != 0 and not re.search(r"\s", url.strip())
    except ValueError:
        usable = False
    if not usable:
        raise InputError("The server's URL is malformed. Write it as http://HOST:PORT/PATH.")
    in_query = (name for name, _ in parse_qsl(parts.query) if names_a_secret(name))
    if "@" in parts.netloc or parts.fragment or any(in_query):
        raise InputError(
            "The server's URL has a password, a key or a #fragment, and the run would save it. "
            + _WAY_OUT.format(key_option)
        )
    return parts


def is_loopback(url: SplitResult) -> bool:
    try:
        return ipaddress.ip_address(url.hostname or "").is_loopback
    except ValueError:
        return url.hostname == "localhost"


def read_key(variable: str | None, url: SplitResult, key_option: str) -> str | None:
    """No message repeats `variable`, since people give the key itself by mistake."""
    if variable is None:
        return None
    if url.scheme != "https" and not is_loopback(url):
        raise InputError(
            f"A key would travel unencrypted to {url.hostname}. Use https://, or a tunnel that "
            "ends on 127.0.0.1."
        )
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(
            f"The variable that {key_option} names is not set, or is empty. "
            + _WAY_OUT.format(key_option)
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError(
            f"The variable that {key_option} names has a space, a line break or a character "
            "outside ASCII. It must hold the key alone."
        )
    return key

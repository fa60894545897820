"""Masking credentials in error messages, which runs save and reports show."""

import os
import re

MASK = "***"

_SECRET_NAME = r"(?:api[-_ ]?key|key|token|secret|passw(?:or)?d|pwd|credentials?|signature)"
_SECRET_VARIABLE = re.compile(rf"(?:^|_){_SECRET_NAME}(?:$|_)", re.IGNORECASE)
SHORTEST_SECRET = 8  # characters: a shorter value, such as `1` or `true`, is a setting

# The first group of each pattern stays, and the rest of the match is masked.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)[^\s/]+(?=@)",  # a user and a password in a URL
        r"(://[^\s?#'\"<>]*[?#])[^\s'\"<>]+",  # a URL's query or fragment
        r"(\?)[\w.%\[\]-]+=[^\s'\"<>]*",  # a query behind a bare path, as urllib3 gives it
        r"(\bbearer\s+)[^\s'\",;]+",
        r"(\b(?:authorization|cookie)['\"]?\s*[:=,]\s*(?:b?['\"])?(?:(?:basic|bearer|token)\s+)?)"
        r"[^\s'\",]+",
        rf"(?<!NAME\.)({_SECRET_NAME}['\"]?=\s*(?:b?['\"])?)[^\s'\",;&)}}]+",
        rf"({_SECRET_NAME}['\"]\s*[:,]\s*b?['\"])[^'\"]+",
        r"((?:api[-_ ]?key|[-_]token|secret|password)(?: provided)?:\s*)[^\s'\",;]+",
        r"(\b(?:sk-|hf_|ghp_|xox[bp]-|AIza))[\w-]{16,}",  # keys that carry their issuer's prefix
    )
]


def masked(message: str) -> str:
    """The message without query strings, credentials in URLs, bearer tokens, the values of keys
    and passwords, or the value of any environment variable that is named as a secret."""
    for name, value in os.environ.items():
        is_secret = name != "PWD" and _SECRET_VARIABLE.search(name)  # PWD is the working directory
        if is_secret and len(value) >= SHORTEST_SECRET:
            message = message.replace(value, MASK)
    for pattern in _PATTERNS:
        message = pattern.sub(rf"\g<1>{MASK}", message)
    return message


def names_a_secret(name: str) -> bool:
    """Whether a header or a parameter of a URL is, by its name, one that carries a credential."""
    return bool(re.search(rf"{_SECRET_NAME}$|^(?:auth|authorization|cookie|sig|code)$", name, re.I))

"""Finding links and addresses, which reach the model exactly as they were written.

A look-alike host is the evidence that a phishing filter needs, so no stage may make it the real
one. Whatever may be a host counts as one.
"""

import re

_LABEL = r"[^\W\u2e80-\U0010ffff]{1,63}"
_DOT = r"(?:[.\u3002\uff0e\uff61]|[\[({](?:\.|dot)[\])}])"
_HOST = rf"(?:{_LABEL}(?:-+{_LABEL}){{0,6}}{_DOT}){{1,6}}"
_START = r"(?<![^\W\u2e80-\U0010ffff])"
_USUAL = "com|net|org|edu|gov|biz|info|co|uk|io|tv|us|ly|de|ru|eu|html?|php|pdf|txt|exe|py|js"

MAY_HOLD_LINK = re.compile(f"[:@]|{_DOT}", re.IGNORECASE)
LINK = re.compile(
    rf"""{_START}(?:
      (?:[a-z][a-z\d+]{{1,15}}://|www\.)\S*
    | [\w.+-]{{1,64}}@{_HOST}\w[\w.-]*
    | {_HOST}(?:(?:{_USUAL})\b|[a-z]{{2,24}}(?:[/?]\w|:\d))\S*
    | (?P<bare>{_HOST}[^\W\d_\u2e80-\U0010ffff]{{2,24}}\b)
    )""",
    re.VERBOSE | re.IGNORECASE,
)
"""`bare` is a dotted name with an unusual ending. It may also be a word with a dot in it."""

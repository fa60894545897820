"""Saying which of TextAttack's resources is missing."""

import re

from robustkit.core.errors import describe


def cause(error: BaseException) -> str:
    """On one line. nltk's own message fills a screen."""
    if isinstance(error, LookupError) and (name := re.search(r"download\('(.*?)'\)", str(error))):
        return f"nltk's {name[1]} is missing. Run: python -m nltk.downloader {name[1]}"
    return f"{describe(error):.400}"


def culprit(error: BaseException) -> str | None:
    """The first of TextAttack's objects on the way to an error."""
    trace = error.__traceback__
    while trace is not None:
        kind = type(trace.tb_frame.f_locals.get("self"))
        if kind.__module__.startswith("textattack."):
            return kind.__name__
        trace = trace.tb_next
    return None

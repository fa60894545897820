"""Saying which of TextAttack's resources is missing."""

import re

from robustkit.core.errors import describe


def cause(error: BaseException) -> str:
    """Describe an error on one line. nltk's own message would fill a screen."""
    if isinstance(error, LookupError) and (name := re.search(r"download\('(.*?)'\)", str(error))):
        return f"nltk's {name[1]} is missing. Run: python -m nltk.downloader {name[1]}"
    return f"{describe(error):.400}"


def failing_class(error: BaseException) -> str | None:
    """Return the class name of the first TextAttack object in the error's traceback."""
    trace = error.__traceback__
    while trace is not None:
        kind = type(trace.tb_frame.f_locals.get("self"))
        if kind.__module__.startswith("textattack."):
            return kind.__name__
        trace = trace.tb_next
    return None

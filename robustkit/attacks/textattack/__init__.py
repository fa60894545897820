"""The bridge to TextAttack, an optional dependency that is imported only when it is used."""

import re
from importlib import import_module

from robustkit.core.errors import InputError, describe

PREFIX = "textattack:"


def cause(error: BaseException) -> str:
    """Describe an error on one line. nltk's own message would fill a screen."""
    if isinstance(error, LookupError) and (name := re.search(r"download\('(.*?)'\)", str(error))):
        return f"nltk's {name[1]} is missing. Run: python -m nltk.downloader {name[1]}"
    return f"{describe(error):.400}"


def require_textattack(by: str) -> None:
    """Call this before importing `bridge`, so that a failure names its cause."""
    try:
        import_module("textattack")
    except ImportError as error:
        raise InputError(
            f"{by} needs TextAttack. Run: pip install 'robustkit[textattack]' ({cause(error)})"
        ) from error
    except Exception as error:  # it loads corpora as it is imported
        raise InputError(f"{by} cannot import TextAttack. {cause(error)}") from error

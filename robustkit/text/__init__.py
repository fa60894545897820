"""A text, its words as spans of the untouched original, and edits on those spans."""

from robustkit.text.edits import Edit, Variant
from robustkit.text.words import Text

__all__ = ["Edit", "Text", "Variant"]

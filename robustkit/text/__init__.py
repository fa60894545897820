"""A text, its words as spans of the untouched original, and edits on those spans."""

from robustkit.text.edits import Edit, Variant
from robustkit.text.words import Fields, Text, Word

__all__ = ["Edit", "Fields", "Text", "Variant", "Word"]

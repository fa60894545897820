"""A text, its words as spans of the untouched original, and edits on those spans."""

from robustkit.text.edits import Edit, Variant
from robustkit.text.pieces import Span, align
from robustkit.text.words import Fields, Text, Word, copy_case, graphemes

__all__ = ["Edit", "Fields", "Span", "Text", "Variant", "Word", "align", "copy_case", "graphemes"]

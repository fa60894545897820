"""The repair that runs in front of a model, and the windows in which it scores a long text.

`characters`, `typing_errors`, `spelling`, `words`, `texts` and `windows` use only the standard
library and each other, because `standalone` joins them into the file that users deploy. Nothing
here uses the code that generates a threat's edits, so that a threat stays a fair test of it.
"""

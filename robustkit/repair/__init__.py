"""The repair that runs in front of a model, and the windows in which it scores a long text.

The modules that `standalone` joins into the file that users deploy use only the standard library
and each other. Nothing here uses the code that generates a threat's edits, so that a threat stays
a fair test of it.
"""

"""The shield, which scores several readings of a text and fires if any of them does.

The modules that `standalone` joins into the file that users deploy use only the standard library,
the repair and each other. Nothing here uses the code of an attack. `defenses/shield` fits a shield.
"""

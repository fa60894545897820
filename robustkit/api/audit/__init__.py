"""The `audit` verb.

`steps` lists the parts, `plan` checks the attacks, `parts` runs each part, and `repair` puts the
model behind the built-in repair.
"""

"""The `harden` verb.

`plan` checks the request, `run` trains, `repair` fits the repair, `false_positives` holds a
detector's rate, and `evaluate` attacks the result.
"""

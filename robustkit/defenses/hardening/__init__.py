"""A hardening run: its plan, its training, its repair and the attacks that measure it."""

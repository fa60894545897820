"""The `harden` verb: `plan` checks the request, `run` trains, and `evaluate` attacks the result."""

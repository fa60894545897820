"""The `attack` verb: `plan` checks the request, and `run` carries it out."""

"""What a model is for. Each task has its own goal, sample, rates, gates and wording."""

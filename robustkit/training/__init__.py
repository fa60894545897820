"""The one training loop, and the lessons that it teaches."""

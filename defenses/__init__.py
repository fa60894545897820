"""The study of the defenses. Run it from the repository's root."""

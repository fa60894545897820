"""Terminal summaries, pages and plots, all made from a run's saved records alone."""

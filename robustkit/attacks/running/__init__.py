"""An attack on a whole data set: its plan, its session and its processes."""

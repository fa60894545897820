"""Speed and memory, measured. `docs/benchmarks.md` has the method and the figures."""

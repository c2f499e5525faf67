"""Benchmarks of speed and memory, and scores on real songs. Run `python -m benchmarks --help` in a checkout."""

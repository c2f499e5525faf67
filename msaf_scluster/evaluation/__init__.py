"""Scoring algorithms, and the estimates of other systems, against reference annotations."""

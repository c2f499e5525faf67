"""Editing a song by its structure: jumps between repeats, remix routes, the highlight, and their audio."""

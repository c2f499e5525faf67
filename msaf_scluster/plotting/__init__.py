"""Plots of a structure, drawn with Matplotlib."""

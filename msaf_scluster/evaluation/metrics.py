"""The names of the metrics. This module imports nothing, so that the command line can list them in its help."""

# Each metric's name in the CSV and on the command line, and its column heading in a table.
METRIC_HEADINGS = {
    "F0.5": "F0.5",
    "P0.5": "P0.5",
    "R0.5": "R0.5",
    "F3": "F3",
    "P3": "P3",
    "R3": "R3",
    "pairwise": "Pairwise",
    "pairwise P": "Pairwise P",
    "pairwise R": "Pairwise R",
    "NCE": "NCE",
    "NCE over": "NCE over",
    "NCE under": "NCE under",
    "functions": "Functions",
    "beats": "Beats",
    "downbeats": "Downbeats",
    "L": "L-measure",
    "L levels": "L-measure, all levels",
    "T": "T-measure",
}
FLAT_METRICS = ("F0.5", "F3", "pairwise")
HIERARCHY_METRICS = ("L", "T")
OPTIONAL_METRICS = ("functions", "beats", "downbeats")  # In the first table by default, if any system has them.

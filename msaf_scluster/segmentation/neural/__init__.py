"""The default method, "refined": fitted networks over the repetition graph, decoded into nested levels."""

"""Batch runs: finding songs, running jobs in parallel, and recording results so that a run can resume."""

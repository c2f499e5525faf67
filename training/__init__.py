"""Training and validating the default model and the beat tracker. Run ``python -m training --help`` in a checkout."""

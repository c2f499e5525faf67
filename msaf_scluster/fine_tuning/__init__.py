"""Fine-tuning the default model on annotated songs. The checkout's `training` package uses it to train from scratch."""

"""Feature extraction: short-time spectra, frame features, and pooling to beats."""

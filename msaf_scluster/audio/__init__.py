"""Audio input and output: sources, demuxing, decoding, encoding and file discovery."""

"""Storage: the logs that come in, and the lake that goes out."""

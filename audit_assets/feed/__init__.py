"""Measures the logs themselves, and judges whether they are whole, on time and of the usual shape."""

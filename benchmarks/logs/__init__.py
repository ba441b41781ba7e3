"""Seeded logs: the same seed and size give the same bytes."""

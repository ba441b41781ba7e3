"""The statistics of comparing two sets of sessions."""

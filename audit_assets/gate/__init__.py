"""The release gate: the statistics of comparing two sets of sessions, and the evaluation sets that it reads."""

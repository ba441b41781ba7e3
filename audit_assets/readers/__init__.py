"""Log formats. A reader turns the values of one file into records, and knows nothing of other files."""

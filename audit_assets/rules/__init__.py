"""Rules that read the steps of a session and point at the one that went wrong."""

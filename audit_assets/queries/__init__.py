"""Questions about a lake. Each returns named frames, and leaves showing them to its caller."""

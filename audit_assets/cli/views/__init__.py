"""What each command does and prints. A module is named after its command, and loads only when that runs."""

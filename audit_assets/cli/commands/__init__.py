"""The commands and their flags. Each imports its work only when it runs, so that `--help` is instant."""

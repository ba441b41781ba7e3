"""Takes text and ids out of the lake: by the settings, by `prune` and by `forget`."""

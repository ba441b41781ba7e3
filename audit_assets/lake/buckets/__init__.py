"""What each kind of object store does its own way. All else goes through fsspec."""

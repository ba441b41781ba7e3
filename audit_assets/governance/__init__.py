"""What may be stored: masking, pseudonyms and hashes."""

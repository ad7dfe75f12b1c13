"""Finding overlaid text lines in one picture."""

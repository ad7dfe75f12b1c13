"""Training and scoring the caption detectors."""

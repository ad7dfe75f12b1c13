"""Train, score and export edgekit's models, on your own data too."""

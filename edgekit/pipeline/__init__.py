"""Runs a source through the models and into the store."""

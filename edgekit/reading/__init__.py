"""Turns the pixels of a caption into its words."""

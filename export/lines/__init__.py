"""Defines, trains and scores the line-art models."""

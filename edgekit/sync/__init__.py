"""Sends a store's records to a server, each exactly once."""

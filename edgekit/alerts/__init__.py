"""Telling others at once: the watch list, and MQTT with Home Assistant discovery."""

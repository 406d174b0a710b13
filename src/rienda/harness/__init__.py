"""Reads the settings, settles trust, and assembles the public `Agent`."""

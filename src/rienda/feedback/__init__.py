"""Checks, and the evidence that a run ends with."""

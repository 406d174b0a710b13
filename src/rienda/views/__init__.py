"""Projections of a session's events. None holds agent logic."""

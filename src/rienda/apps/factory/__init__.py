"""From an issue to a merge. `flow.py` is the way there, and `rules.py` decides who may take it how far."""

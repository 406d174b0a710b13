"""Applications that are built on the public `rienda` names."""

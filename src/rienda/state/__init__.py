"""The journal, the folds over it, and checkpoints of the workspace."""

"""Where things run: the sandbox tiers, their worker, and the host's careful access to the workspace."""

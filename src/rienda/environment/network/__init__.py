"""The ways out of the sandbox's network and into it. Start with `hub.py`."""

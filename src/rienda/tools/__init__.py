"""The tool contract, the built-in tools and the roster."""

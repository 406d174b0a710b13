"""The interactive interface: inline, keeping the terminal's own scrollback."""

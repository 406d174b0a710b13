"""What the sessions on this machine have used, for `rienda stats`."""

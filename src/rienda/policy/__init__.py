"""Rules, decisions and limits. Nothing here does I/O."""

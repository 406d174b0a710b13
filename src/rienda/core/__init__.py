"""The frozen types that every other package shares: entries, events, effects and boundaries."""

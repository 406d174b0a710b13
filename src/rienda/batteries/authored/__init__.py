"""What skills and templates share: Markdown that a person wrote for an agent, ours or another."""

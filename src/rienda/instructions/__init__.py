"""What the model reads before the request: the system prompt and the project's context files."""

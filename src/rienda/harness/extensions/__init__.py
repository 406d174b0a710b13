"""Extensions: where they are found, how they are loaded, and what they are given."""

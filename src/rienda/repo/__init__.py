"""The repository as the record: its instructions, its features, its card, and their decay."""

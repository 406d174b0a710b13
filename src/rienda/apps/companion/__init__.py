"""A chat for the public. The model talks and declares facts; code derives the stage, permits, and acts."""

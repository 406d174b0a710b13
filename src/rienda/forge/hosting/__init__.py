"""Where issues and pull requests live: one small interface (`contract`), for plain local git and for GitHub."""

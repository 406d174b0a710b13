"""What rienda's web pages share. Importing this package, `markdown` or `tokens` needs no extra."""

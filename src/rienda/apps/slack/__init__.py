"""An agent that answers partners in Slack. Importing this package, `config` or `trifecta` needs no extra."""

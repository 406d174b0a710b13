"""The worker on another machine, reached through a command that the person gives, such as `ssh box`."""

"""Git beyond the sandbox: the fetches and pushes that the host carries out, and the forges that hold pull requests."""

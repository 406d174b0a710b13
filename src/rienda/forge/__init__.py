"""Fetch and push, which the host carries out for git in the sandbox."""

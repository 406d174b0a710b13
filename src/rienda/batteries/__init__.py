"""Ordinary extensions that ship with rienda. They use only its public names, and the harness loads them by name."""

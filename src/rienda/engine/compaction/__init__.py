"""Makes room in the context. It is imported only once a context fills up. Start with chain.py."""

"""The loop, the path of a call, the queues and the extension contract."""

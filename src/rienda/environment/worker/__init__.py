"""The program that runs inside the boundary.

It is started on its own, as the top-level package `worker`, so it uses relative imports and the standard library
alone. It avoids asyncio and typing, which would nearly double its memory and its start time.
"""

"""The names of what tools generate in a project. None of it is anybody's work, whatever .gitignore says."""

DEPENDENCIES = ("node_modules", ".venv", ".tox", ".nox")
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".import_linter_cache", ".hypothesis")
# These names count only where git ignores them: a project may well keep sources in `build`.
BUILT = ("target", "build", "_build", ".build", "dist", "out", "obj", ".gradle", ".next", "coverage", "tmp", "log")
GENERATED = (*DEPENDENCIES, *CACHES, ".DS_Store")

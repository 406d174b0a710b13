import os
import sys

# `python -m` puts the current folder first on the path, where a file that the model wrote could pose as a module.
sys.path[:] = [entry for entry in sys.path if entry not in ("", os.getcwd())]

from rienda.cli import main  # noqa: E402

main()

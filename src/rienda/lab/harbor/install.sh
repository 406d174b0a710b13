# Installs rienda's dependencies in a task's container, beside its uploaded source and apart from the task's Python.
set -eu
export UV_PYTHON_INSTALL_DIR="$PWD/python" PATH="$PATH:$PWD/bin"
command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL="$PWD/bin" sh
uv venv --quiet --python '>=3.11' venv
uv pip install --quiet --python venv --requirements requirements.txt
mv source "$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/rienda"
chmod -R a+rX .

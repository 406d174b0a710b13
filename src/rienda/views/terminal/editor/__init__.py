"""Where a person writes. It loads with prompt_toolkit alone, so that typing can start before the engine has."""

from rienda.views.terminal.editor.editor import Draft, Editor
from rienda.views.terminal.editor.files import project_files

__all__ = ["Draft", "Editor", "project_files"]

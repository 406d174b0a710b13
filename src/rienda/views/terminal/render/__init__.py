"""From events to lines of text. Nothing here touches a terminal, and the only escape sequences made are styles."""

from rienda.views.terminal.render.changes import diff_lines
from rienda.views.terminal.render.highlight import warm_up
from rienda.views.terminal.render.markdown import markdown_lines
from rienda.views.terminal.render.status import footer
from rienda.views.terminal.render.transcript import Transcript

__all__ = ["Transcript", "diff_lines", "footer", "markdown_lines", "warm_up"]

"""What the tests share. Only the model is a stand-in: sandbox, git, files and sockets are real."""

import pytest

pytest.register_assert_rewrite("support.sandboxes")

"""The prompt that is to be improved, and how a version of it reaches a trial. The file itself is only read."""

import os
from pathlib import Path

from msgspec.structs import replace

from rienda.core.errors import UsageError
from rienda.core.globs import is_under
from rienda.lab.experiment import Variant
from rienda.lab.improve.branch import Committed
from rienda.lab.improve.regions import regions
from rienda.lab.study import Study


class Prompt:
    """A file that the variant's arguments name, from the experiment's `folder`, or one in the tasks' repository."""

    def __init__(self, path: str, study: Study, variant: Variant, folder: str) -> None:
        path = os.path.realpath(path)
        try:
            self.text = Path(path).read_bytes().decode()
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        self.regions = regions(self.text)
        self.committed = Committed(path, next(iter(study.projects.values())).settings)
        if self.committed.text.splitlines() != self.text.splitlines():
            raise UsageError(
                f"{path} has uncommitted changes; commit them, so that the branch holds the proposal alone"
            )
        self._variant = variant
        self._carried = [name for name in variant.carried if os.path.realpath(os.path.join(folder, name)) == path]
        repos = list(study.projects)
        self._in_copy = [os.path.relpath(path, repos[0])] if len(repos) == 1 and is_under(path, repos[0]) else []
        if not (self._carried or self._in_copy):
            raise UsageError(f"no trial would see {path}: name it in the variant's args, or keep it in the tasks' repo")

    def variant(self, text: str) -> Variant:
        carried = self._variant.carried | dict.fromkeys(self._carried, text)
        return replace(self._variant, carried=carried, files=self._variant.files | dict.fromkeys(self._in_copy, text))

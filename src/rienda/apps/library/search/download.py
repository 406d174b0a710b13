"""Gets a search model from Hugging Face, once."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rienda.apps.library.search.cache import Cache
from rienda.apps.library.words import Words
from rienda.core.text import one_line

Downloading = Callable[[float | None], object]  # told None as it begins, and then the share that is done

_WEIGHTS = "model.safetensors"
_FILES = ("config.json", "tokenizer.json", _WEIGHTS)
_ANSWER_SECONDS = 5


class Unavailable(Exception):
    """A model cannot be had. The one argument is why, as Words."""


def fetched(repository: str, cache: Cache, downloading: Downloading) -> Path:
    """The model's folder. It is remembered, because importing the hub's client takes longer than a search."""
    note = f"{repository.replace('/', '--')}.folder"
    if (known := cache.get(note, str)) and all(os.path.exists(f"{known}/{name}") for name in _FILES):
        return Path(known)
    from huggingface_hub import try_to_load_from_cache

    paths = [path for name in _FILES if isinstance(path := try_to_load_from_cache(repository, name), str)]
    if len(paths) < len(_FILES):
        try:
            paths = _download(repository, downloading)
        except Exception as error:  # the client's errors share no narrower base
            cause = one_line(str(error.__cause__ or error), 160)
            es = f"el modelo no se ha podido descargar de Hugging Face. ¿Hay conexión? ({cause})"
            en = f"the model could not be downloaded from Hugging Face. Is there a connection? ({cause})"
            raise Unavailable(Words(es, en)) from None
    cache.put(note, folder := os.path.dirname(paths[0]))
    return Path(folder)


def _download(repository: str, downloading: Downloading) -> list[str]:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from tqdm import tqdm

    furthest = 0.0  # the client may keep two bars for one file

    class Unseen(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

    class Reported(Unseen):
        def update(self, n: float = 1) -> None:
            nonlocal furthest
            if super().update(n) and self.total:
                downloading(furthest := max(furthest, min(self.n / self.total, 1)))

    # With no network a download keeps trying for 23 seconds, while the person waits for a search. This asks once.
    get_hf_file_metadata(hf_hub_url(repository, _FILES[0]), timeout=_ANSWER_SECONDS)
    downloading(None)
    return [hf_hub_download(repository, name, tqdm_class=Reported if name == _WEIGHTS else Unseen) for name in _FILES]

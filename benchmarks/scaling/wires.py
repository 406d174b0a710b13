"""One answer over HTTPS on each wire, in deltas that arrive one by one, a tenth of a millisecond apart or more."""

import contextlib
import os
from unittest import mock

import trustme
from support import provider
from support.provider import Say, Stream

from scaling.model import Model

UNIT, SIZES = "deltas", (10, 1_000, 10_000)
WORD, PAUSE = "word ", 0.0001
WIRES = {
    "Chat Completions": ("openai", provider.chat_frames),
    "Responses": ("xai", provider.responses_frames),
    "Messages": ("anthropic", provider.messages_frames),
    "Gemini": ("gemini", provider.gemini_frames),
    "Ollama": ("ollama", provider.ollama_frames),
}


def paced(frames_of, deltas):
    short, whole = frames_of(Say(WORD)), frames_of(Say(WORD * deltas))
    at = next(at for at, frame in enumerate(short) if WORD in str(frame))
    return Stream([*whole[:at], *[short[at], PAUSE] * deltas, *whole[at + 1 :]])


def rows(stage, deltas):
    (authority := trustme.CA()).cert_pem.write_to_path(certificate := stage.folder / "authority.pem")
    with contextlib.closing(Model(authority)) as model:
        for wire, (name, frames_of) in WIRES.items():
            own = {f"{name.upper()}_BASE_URL": model.url, "SSL_CERT_FILE": str(certificate)}
            with mock.patch.dict(os.environ, own):
                for count in (1, deltas):  # the first also looks up the model's price, which is then kept
                    model.play(paced(frames_of, count))
                    cost = stage.run("-p", "--model", f"{name}/scripted", "Go.", says=(WORD * count).strip())
            yield wire, cost

"""A model's edit of the marked regions. One that strays from them is an invalid answer, and goes back."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from rienda.core.events import Value
from rienda.core.text import inert, scrub, to_json
from rienda.lab.consulting import Consultant, prompt_text
from rienda.lab.improve.contrasts import Contrast
from rienda.lab.improve.prompt import Prompt
from rienda.lab.improve.regions import MARKER, edited

_MOST_CONTRASTS = 8


class Proposal(Value):
    reason: str
    regions: dict[str, Annotated[str, Meta(max_length=20_000)]]


async def propose(proposer: Consultant, prompt: Prompt, contrasts: Sequence[Contrast], usd: float | None) -> Proposal:
    class Edit(Proposal):
        def __post_init__(self) -> None:
            if strays := self.regions.keys() - prompt.regions.keys():
                raise ValueError(f"there is no region {min(strays)!r}; there are: {', '.join(prompt.regions)}")
            if any(MARKER.search(text) or inert(scrub(text)) != text for text in self.regions.values()):
                raise ValueError("a region's text may hold no marker and no control character")
            if edited(prompt.text, self.regions) == prompt.text:
                raise ValueError("it changes nothing")

    material = {"prompt": prompt.text, "regions": list(prompt.regions), "contrasts": contrasts[:_MOST_CONTRASTS]}
    edit = await proposer.ask(prompt_text(__package__, "propose.md"), to_json(material).decode(), Edit, usd)
    return Proposal(scrub(edit.reason), edit.regions)

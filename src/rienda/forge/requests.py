"""What the helper in the sandbox may ask. Nothing in a request can be taken for an option, a URL or a path."""

from typing import Annotated

import msgspec

ObjectName = Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{40}|[0-9a-f]{64})\Z")]
RefName = Annotated[str, msgspec.Meta(pattern=r"\Arefs/[^\x00-\x20\x7f:^~?*\[\\]+\Z", max_length=1024)]
Line = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f]*\Z", max_length=4096)]


class _Request(msgspec.Struct, tag=str.lower, frozen=True):
    remote: str


class List(_Request, frozen=True):
    for_push: bool
    url: str = ""  # only chooses among those that the host has for the remote


class Fetch(_Request, frozen=True):
    """`haves` are the tips of the repository's refs, and `shallow` the commits whose parents it lacks."""

    wants: list[ObjectName]
    haves: list[ObjectName]
    shallow: list[ObjectName]
    depth: Annotated[int, msgspec.Meta(ge=0)] = 0
    deepen: bool = False  # whether `depth` counts from `shallow`


class Update(msgspec.Struct, frozen=True):
    """Without `new`, the ref is to be deleted."""

    new: ObjectName | None
    force: bool


class Push(_Request, frozen=True):
    updates: dict[RefName, Update]
    shallow: list[ObjectName]
    options: list[Line]
    atomic: bool = False
    dry_run: bool = False


class Reply(msgspec.Struct, frozen=True):
    """`lines` are the answer to git, in the words of gitremote-helpers(7). `messages` are for its standard error."""

    lines: list[str] = []
    messages: str = ""
    failed: bool = False
    packs: list[str] = []  # files to take in
    shallow: list[str] = []


decode_request = msgspec.json.Decoder(List | Fetch | Push).decode

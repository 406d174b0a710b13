"""Commits to and from GitHub. Git reads no configuration, and gets the token in its environment, for one address."""

import asyncio
import base64
import os
from urllib.parse import quote, urlsplit

from rienda.core.errors import RiendaError
from rienda.environment.host_git import settings_as_variables
from rienda.forge.hosting.clone import Clone
from rienda.forge.hosting.github.api import Api


class Transfer:
    def __init__(self, clone: Clone, url: str) -> None:
        self._clone, self._url = clone, url
        self._fetching, self._fetched = asyncio.Lock(), set[str]()

    async def fetch(self, commit: str, name: str, api: Api) -> None:
        """The clone keeps it under refs/rienda/, until `name` is fetched again. None of its own branches moves."""
        async with self._fetching:
            if commit in self._fetched:
                return
            if not self._fetched:
                await self._tell_what_is_here()
            quiet = "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-maintenance"
            await self._git(api, "fetch", *quiet, self._url, f"{commit}:refs/here/{commit}")
            await self._clone.keep(commit, f"github/{quote(name, safe='')}")
            self._fetched.add(commit)

    async def push(self, commit: str, branch: str, replacing: str | None, api: Api) -> None:
        ref = f"refs/heads/{branch}"
        await self._git(
            api, "push", "--quiet", f"--force-with-lease={ref}:{replacing or ''}", self._url, f"{commit}:{ref}"
        )

    async def _tell_what_is_here(self) -> None:
        """Git apart from the clone knows no branch, and would download the whole history."""
        listing = "for-each-ref", "--sort=-committerdate", "--count=50", "--format=%(objectname)"
        tips = set((await self._clone.git(*listing, "refs/heads", "refs/remotes", "refs/rienda/github")).split())
        await self._clone.apart("update-ref", "--stdin", stdin="".join(f"update refs/here/{t} {t}\n" for t in tips))

    async def _git(self, api: Api, *arguments: str) -> None:
        token = await api.token()
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        settings = {
            f"protocol.{urlsplit(self._url).scheme}.allow": "always",
            f"http.{self._url}.extraHeader": f"Authorization: Basic {basic}",
            "http.followRedirects": "false",
        }
        if certificates := os.environ.get("SSL_CERT_FILE"):
            settings["http.sslCAInfo"] = os.path.abspath(certificates)
        env = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", **settings_as_variables(settings.items())}
        try:
            await self._clone.apart(*arguments, env=env)
        except RiendaError as error:
            said = str(error).replace(token, "[token]").replace(basic, "[token]")
            raise RiendaError(f"with {api.name}, {said}") from None

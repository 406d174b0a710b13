"""The credentials of the agent, the reviewer and the person, and who is who on a repository."""

import asyncio
import os
from collections.abc import Callable, Iterable
from time import time
from typing import get_args
from urllib.parse import quote

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from jwt.algorithms import RSAAlgorithm

from rienda.core.errors import UsageError
from rienda.forge.hosting.contract import Account, Actor
from rienda.forge.hosting.github import CREDENTIAL_PREFIX, shapes
from rienda.forge.hosting.github.api import Api, Failed, Server, checked_token, with_token

_ACCOUNTS: tuple[Account, ...] = get_args(Account)
_RENEWAL = 45 * 60  # an App's token lasts an hour, and a push may take minutes


def _variable(account: Account, part: str) -> str:
    return f"{CREDENTIAL_PREFIX}{account.upper()}_{part}"


# Those of other tools are never used, since nothing says whose they are. They are kept from the sandbox all the same.
TOKEN_VARIABLES = (
    *(_variable(account, part) for account in _ACCOUNTS for part in ("TOKEN", "APP_KEY")),
    *("GITHUB_TOKEN", "GH_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_ENTERPRISE_TOKEN"),
)


class _App:
    """A GitHub App's key, which is traded for short-lived tokens that open one repository."""

    def __init__(self, server: Server, account: Account, repository: str, notify: Callable[[str], None]) -> None:
        self._name, self._repository = _variable(account, "APP_KEY"), repository
        self._id = checked_token(id_variable := _variable(account, "APP_ID"))
        if not self._id:
            raise UsageError(f"{self._name} needs {id_variable}, the App's client id")
        try:
            key = RSAAlgorithm(RSAAlgorithm.SHA256).prepare_key(os.environ[self._name].replace("\\n", "\n").strip())
        except (ValueError, TypeError, jwt.PyJWTError):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise UsageError(f"{self._name} does not hold the text of the App's private key (its .pem file)")
        self._key = key
        self._api = Api(server, self._name, self._signed, notify)
        self._minting, self._token, self._minted = asyncio.Lock(), "", 0.0

    async def user(self) -> shapes.User:
        return shapes.User(f"{(await self._api.get('/app', shapes.App)).slug}[bot]", "Bot")

    async def token(self) -> str:
        async with self._minting:
            if time() - self._minted > _RENEWAL:
                if not (found := await self._api.find(f"/repos/{self._repository}/installation", shapes.Installation)):
                    raise UsageError(f"the App of {self._name} is not installed on {self._repository}")
                path, name = f"/app/installations/{found.id}/access_tokens", self._repository.partition("/")[2]
                self._token = (await self._api.write("POST", path, shapes.Minted, repositories=[name])).token
                self._minted = time()
            return self._token

    async def _signed(self) -> str:
        claims = {"iss": self._id, "iat": int(time()) - 60, "exp": int(time()) + 480}  # room for clocks that differ
        return jwt.encode(claims, self._key, "RS256")


class Accounts:
    """`reader` makes the queries: the first of the agent, the person and the reviewer that has a credential."""

    def __init__(self, server: Server, repository: str, notify: Callable[[str], None]) -> None:
        self._repository = repository
        self._apis: dict[Account, Api] = {}
        self._apps: dict[Account, _App] = {}
        self._users: dict[Account, shapes.User] = {}
        for account in _ACCOUNTS:
            token, key = _variable(account, "TOKEN"), _variable(account, "APP_KEY")
            if os.environ.get(key) and account != "person":
                if checked_token(token):
                    raise UsageError(f"both {token} and {key} are set; keep one")
                self._apps[account] = app = _App(server, account, repository, notify)
                self._apis[account] = Api(server, key, app.token, notify)
            elif value := checked_token(token):
                self._apis[account] = with_token(server, token, value, notify)
        if not self._apis:
            names = ", ".join(_variable(account, "TOKEN") for account in _ACCOUNTS)
            raise UsageError(f"GitHub needs a credential, and none of these is set: {names}")
        self.reader = next(iter(self._apis.values()))

    async def sign_in(self) -> None:
        """Each credential is tried now, before any work depends on it."""
        for account, api in self._apis.items():
            try:
                app = self._apps.get(account)
                self._users[account] = await (app.user() if app else api.get("/user", shapes.User))
            except Failed as failure:
                if failure.status in (301, 302, 404, 406):
                    raise UsageError(f"{failure}; check GITHUB_API_URL, which often ends in /api/v3") from None
                if failure.status != 403 or "integration" not in failure.said:
                    raise
                raise UsageError(
                    f"{api.name} is an App's or a workflow's token, which does not say whose it is; give an account's "
                    "token, or for the agent or the reviewer an App's id and key (see docs/factory-github.md)"
                ) from None

    def api(self, account: Account) -> Api:
        if account not in self._apis:
            raise UsageError(f"this is done from the {account}'s account, and {_variable(account, 'TOKEN')} is not set")
        return self._apis[account]

    async def identity(self, account: Account) -> Actor | None:
        user = self._users.get(account)
        return await self._actor(user) if user else None

    async def actors(self, users: Iterable[shapes.User | None]) -> dict[shapes.User | None, Actor]:
        """With the rights that they have now."""
        return {user: await self._actor(user or shapes.GHOST) for user in set(users)}

    async def _actor(self, user: shapes.User) -> Actor:
        if user.type != "User":
            return Actor(user.login)
        path = f"/repos/{self._repository}/collaborators/{quote(user.login, safe='')}/permission"
        found = await self.reader.find(path, shapes.Permission)
        uses = {account for account, own in self._users.items() if own == user}
        # Triage, which may label, reads as "read". Maintain reads as "write".
        may_write = found is not None and found.permission in ("admin", "write")
        return Actor(user.login, is_person=not uses or "person" in uses, may_write=may_write)

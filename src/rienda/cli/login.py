"""`rienda login`: saves a provider's key, or forgets it."""

import os
import sys

from rienda.cli import options
from rienda.core.errors import UsageError
from rienda.harness.folders import Folders
from rienda.harness.keys import guess_provider, key_providers, known_providers, remove_key, save_key
from rienda.harness.layers import combine, read_layer
from rienda.harness.settings import FILE_NAME


def main(arguments: list[str]) -> int:
    description = "Saves a provider's key for your account alone. It asks for the key, or reads it from standard input."
    parser = options.parser("login", description, "rienda login anthropic")
    parser.add_argument("provider", nargs="?", help=f"{', '.join(key_providers())} or your own; most keys show which")
    parser.add_argument("--remove", action="store_true", help="forget the provider's saved key")
    parser.add_argument("--browser", action="store_true", help="sign in to OpenRouter, which then makes a key")
    args = parser.parse_args(arguments)
    if args.remove:
        if not args.provider:
            raise UsageError("name the provider whose key to remove")
        print(f"Removed the key of {args.provider}." if remove_key(args.provider) else "No such key was saved.")
        return 0
    # The person's own settings alone: a project has no say in where a key goes.
    settings = combine([read_layer(os.path.join(Folders.of_user().config, FILE_NAME))])
    if args.browser and args.provider not in (None, "openrouter"):
        raise UsageError("only openrouter has a sign-in; for the others, paste a key")
    key = _sign_in() if args.browser else _read_key(args.provider)
    if not (provider := "openrouter" if args.browser else args.provider or guess_provider(key)):
        raise UsageError(f"the key does not show whose it is; name one of: {', '.join(key_providers())}")
    model = save_key(provider, key, settings)
    print(f"Saved the key of {provider}. Try: rienda --model {model}")
    if known_providers(settings, None)[provider].key:
        print("The key in your environment comes first, for as long as it is set.")
    return 0


def _sign_in() -> str:
    import asyncio
    import threading
    import webbrowser

    from rienda.models.openrouter import sign_in

    def visit(url: str) -> None:
        print(f"Sign in with a browser on this machine:\n{url}", file=sys.stderr, flush=True)
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # it may wait for the browser's end

    return asyncio.run(sign_in(visit))


def _read_key(provider: str | None) -> str:
    if not os.isatty(0):
        return sys.stdin.buffer.read(1 << 16).decode("utf-8-sig", errors="replace")
    from getpass import getpass

    try:
        return getpass(f"Paste your {provider or 'API'} key (it stays hidden): ")
    except EOFError:
        raise UsageError("no key was given") from None

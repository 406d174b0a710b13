"""`--mode acp`: the Agent Client Protocol, for editors. Only this package imports its SDK."""

from importlib import import_module

import pydantic


def _import_sdk() -> None:
    """Most of its import goes on some 350 models: compiling each, and parsing its source for descriptions.

    A session uses a few of them, and no description. So for this import, two of pydantic's options are overruled.
    """
    usual = pydantic.ConfigDict
    vars(pydantic)["ConfigDict"] = lambda **given: given | {"defer_build": True, "use_attribute_docstrings": False}
    try:
        import_module("acp")
    finally:
        vars(pydantic)["ConfigDict"] = usual


_import_sdk()

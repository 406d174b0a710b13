"""Symbolic links, where it matters who could have made them."""

import os


def links_on_the_way(path: str) -> set[str]:
    """Where each link lies that is followed to resolve `path`."""
    links: set[str] = set()
    pending = [path]
    while pending:
        folder, name = os.path.split(step := pending.pop())
        if os.path.islink(step) and (link := os.path.join(real := os.path.realpath(folder), name)) not in links:
            links.add(link)
            pending.append(os.path.join(real, os.readlink(step)))
        if folder != step:
            pending.append(folder)
    return links

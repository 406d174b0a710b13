"""The frame of every HTML page that rienda writes. Its policy lets the page load nothing and run nothing."""

_FRAME = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
<main>
<h1>{title}</h1>
{body}
</main>
</html>
"""


def html_page(title: str, style: str, body: str) -> str:
    """`title` and `body` are HTML: the caller has escaped their text."""
    return _FRAME.format(title=title, style=style, body=body)

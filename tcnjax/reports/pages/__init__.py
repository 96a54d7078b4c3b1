"""Pages that are one file each: they load no script, style, font or picture from elsewhere."""

import html
from importlib import resources


def asset(name: str) -> str:
    """The text of a file in this folder."""
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def document(title: str, body: str, *, script: str = "", style: str = "") -> str:
    """A whole page, to be saved as UTF-8. `title` is text; the other arguments go in as they are.

    `style` follows the shared stylesheet, and `script` runs once the body is there.
    """
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)}</title>
<link rel="icon" href="data:,">
<style>
{asset("style.css")}{style}</style>
</head>
<body>
<main>
<h1>{html.escape(title)}</h1>
{body}</main>
<script>
{script}</script>
</body>
</html>
"""

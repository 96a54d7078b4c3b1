"""The manual and the API reference as a site. Build it from the repository's root."""

import re
from typing import Any

project = "tcnjax"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/site/index"
include_patterns = ["README.md", "docs/*.md", "docs/site/*.rst"]
html_theme, html_title = "furo", "tcnjax"
default_role = "code"
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "exclude-members": "name,parent,scope,replace,setup"}


def _tidy(*event: Any) -> tuple[str | None, str | None]:
    """Drops the arguments that every Linen module has, and shortens defaults to their names."""
    *_, signature, returned = event
    signature = signature and re.sub(r", parent=<[^>]*>, name=None", "", signature)
    return signature and re.sub(
        r"<(?:class '|function )([\w.]*\w).*?>(?=[,)])", r"\1", signature
    ), returned


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", _tidy)

"""The receptive-field explorer: a page that draws what a stack's last output depends on."""

from tcnjax.reports.pages import asset, document

_SCRIPTS = ("explorer-reach.js", "explorer-figure.js", "explorer-controls.js")


def explorer_page() -> str:
    return document(
        "Receptive-field explorer",
        asset("explorer.html"),
        script="\n".join(map(asset, _SCRIPTS)),
        style=asset("explorer.css"),
    )

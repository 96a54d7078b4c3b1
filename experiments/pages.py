"""Puts a table that was made from records into a page of the docs."""

from pathlib import Path


def put_in(page: Path, table: str) -> None:
    """Replaces the paragraph that begins with the table's header."""
    header, paragraphs = table.partition("\n")[0], page.read_text().split("\n\n")
    page.write_text("\n\n".join(table if p.startswith(header) else p for p in paragraphs))

import tomllib
from pathlib import Path

import pytest

from tcnjax.reports import pages
from tests.reports.watching import watched_page


def saved(folder, *args, **kwargs):
    path = folder / "page.html"
    path.write_text(pages.document(*args, **kwargs), encoding="utf-8")
    return path.as_uri()


def test_a_document_shows_its_title_as_text_and_applies_its_parts(page, tmp_path):
    title = "</title><b>runs/é & co</b>"
    script = "document.querySelector('p').textContent += ' and after'"
    style = ".note { font-size: 40px }"
    page.goto(saved(tmp_path, title, "<p class='note'>before</p>", script=script, style=style))
    assert page.title() == page.inner_text("h1") == title
    assert page.inner_text("p") == "before and after"
    looks = page.eval_on_selector(
        "p", "p => [getComputedStyle(p).fontSize, getComputedStyle(p).color]"
    )
    assert looks == ["40px", "rgb(90, 101, 117)"]  # The colour is the shared stylesheet's.


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("<script src='beside.js'></script>", "requested file:.*beside.js"),
        ("<script>missing()</script>", "threw missing is not defined"),
        ("<svg><rect width='NaN'/></svg>", "logged .*NaN"),
    ],
)
def test_the_browser_tests_notice_requests_and_errors(browser, tmp_path, body, problem):
    (tmp_path / "beside.js").touch()
    with pytest.raises(AssertionError, match=problem), watched_page(browser) as page:
        page.goto(saved(tmp_path, "Faulty", body))


def test_every_file_of_the_pages_is_packaged():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    setup, folder = project["tool"]["setuptools"], Path(pages.__file__).parent
    patterns = ["*.py", *setup["package-data"][pages.__name__]]
    assert pages.__name__ in setup["packages"]
    files = [file for file in folder.iterdir() if file.is_file()]
    assert [file.name for file in files if not any(map(file.match, patterns))] == []

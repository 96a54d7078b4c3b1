import subprocess
import sys

import pytest

from tcnjax.cli import main
from tcnjax.reports.explorer import explorer_page


def test_it_writes_the_page_without_loading_jax(tmp_path):
    program = "import sys, tcnjax.cli; assert tcnjax.cli.main(['explore']) == 0"
    program += "; assert not {'jax', 'matplotlib', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "explorer.html").read_text(encoding="utf-8") == explorer_page()


def test_it_makes_the_folder_and_names_the_file(tmp_path, capsys):
    out = tmp_path / "slides" / "cone.html"
    assert main(["explore", "--out", str(out)]) == 0
    assert list(out.parent.iterdir()) == [out]
    assert str(out) in capsys.readouterr().out


@pytest.mark.parametrize(("name", "advice"), [("mine.html", "exists"), ("cone.png", ".html")])
def test_it_refuses_a_taken_name_or_another_format(tmp_path, capsys, name, advice):
    (tmp_path / "mine.html").write_text("mine")
    assert main(["explore", "--out", str(tmp_path / name)]) == 1
    assert advice in capsys.readouterr().err
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"mine.html": "mine"}

"""The explorer in a browser. The `page` fixture fails any test in which it makes a request."""

import hashlib
import itertools
import json
from xml.etree import ElementTree

import jax
import numpy as np
import pytest

import tcnjax
from tcnjax.reports.explorer import explorer_page

GAPPY = {"kernel": 2, "base": 3, "blocks": 3, "convolutions": 1, "length": 16}

# The lists run to a million numbers, so only their checksums leave the browser.
SURVEY = """async (cases) => {
  const checksum = async (numbers) => {
    const digest = await crypto.subtle.digest("SHA-1", new Int32Array(numbers));
    return [...new Uint8Array(digest)];
  };
  const results = [];
  for (const settings of cases) {
    const reach = reachOf(settings);
    results.push({
      line: modelLine(settings),
      field: reach.field,
      dilations: reach.dilations,
      holes: await checksum(reach.holes),
      inHoles: await checksum(reach.stepsInHoles),
      reached: total(reach.cone[0]),
      beyond: reach.stepsBeyond,
    });
  }
  return JSON.stringify(results);
}"""


@pytest.fixture
def explorer(page, tmp_path):
    path = tmp_path / "explorer.html"
    path.write_text(explorer_page(), encoding="utf-8")
    page.goto(path.as_uri())
    return page


def enter(page, **settings):
    for name, value in settings.items():
        if name == "convolutions":
            page.select_option("#convolutions", str(value))
        else:
            page.fill(f"#{name}", str(value))
    page.evaluate("document.activeElement.blur()")


def numbers(page):
    texts = page.locator("#facts .number").all_inner_texts()
    values = [int(text.replace(",", "")) for text in texts]
    return dict(zip(["field", "reached", "holes", "beyond"], values, strict=True))


def allowed(page, name):
    box = page.locator(f"#{name}")
    return range(int(box.get_attribute("min")), int(box.get_attribute("max")) + 1)


def shown_model(page):
    names = {}
    exec(page.inner_text("#code"), names)
    return names["model"]


def dot_rows(page):
    """The kind of every dot: rows from the input up, steps from the first."""
    dots = page.eval_on_selector_all(
        "#steps circle",
        "dots => dots.map(d => [-d.cy.baseVal.value, d.cx.baseVal.value, d.className.baseVal])",
    )
    rows = itertools.groupby(sorted(dots), key=lambda dot: dot[0])
    return [[kind for _, _, kind in row] for _, row in rows]


def checksum(values):
    return list(hashlib.sha1(np.asarray(values, np.int32).tobytes()).digest())


def test_the_numbers_equal_the_librarys_over_the_whole_range(explorer):
    lengths = allowed(explorer, "length")
    # Seven lengths, so that each meets every kernel size and both models.
    some_lengths = itertools.cycle([lengths[0], 16, 37, 300, 2048, 16_000, lengths[-1]])
    kernels, cases = allowed(explorer, "kernel"), []
    for base in allowed(explorer, "base"):
        enter(explorer, base=base)
        for values in itertools.product(allowed(explorer, "blocks"), kernels, [1, 2]):
            case = dict(zip(["blocks", "kernel", "convolutions"], values, strict=True))
            cases.append({**case, "base": base, "length": next(some_lengths)})
    assert len(cases) > 900
    cases = [*cases[::5], cases[-1]]  # Five shares no factor with the counts above.

    for case, shown in zip(cases, json.loads(explorer.evaluate(SURVEY, cases)), strict=True):
        model = eval(shown.pop("line"), {"tcnjax": tcnjax})
        assert type(model) is {1: tcnjax.WaveNet, 2: tcnjax.TCN}[case["convolutions"]]
        built = model.kernel_size, model.dilation_base, len(model.widths)
        assert built == (case["kernel"], case["base"], case["blocks"])
        field, holes, length = model.receptive_field, np.array(model.holes), case["length"]
        in_holes = length - 1 - holes[holes < length][::-1]
        assert shown == {
            "field": field,
            "dilations": list(model.dilation_schedule),
            "holes": checksum(holes),
            "inHoles": checksum(in_holes),
            "reached": min(field, length) - len(in_holes),
            "beyond": max(length - field, 0),
        }, case


@pytest.mark.filterwarnings("ignore:.*lags within the receptive field")
@pytest.mark.parametrize(
    "settings", [GAPPY, {"kernel": 2, "base": 4, "blocks": 2, "convolutions": 2, "length": 14}]
)
def test_the_drawn_inputs_are_those_that_the_shown_model_reads(explorer, settings):
    enter(explorer, **settings)
    model, length = shown_model(explorer), settings["length"]

    # With positive weights and inputs, no ReLU closes and no two paths cancel.
    x = np.full((1, length, 1), 0.1, np.float32)
    shapes = jax.eval_shape(model.init, jax.random.key(0), x)
    variables = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.01, leaf.dtype), shapes)
    gradient = jax.jit(jax.grad(lambda x: model.apply(variables, x)[0, -1].sum()))(x)
    is_read = np.asarray(gradient)[0, :, 0] != 0
    missed = np.where(np.arange(length) < length - model.receptive_field, "beyond", "hole")
    kinds = np.where(is_read, "reached", missed).tolist()
    assert dot_rows(explorer)[0] == kinds
    assert numbers(explorer) == {
        "field": model.receptive_field,
        "reached": kinds.count("reached"),
        "holes": kinds.count("hole"),
        "beyond": kinds.count("beyond"),
    }


def test_a_small_cone_is_drawn_and_described_step_by_step(explorer):
    enter(explorer, **GAPPY)
    needed = [[t for t, kind in enumerate(row) if kind == "reached"] for row in dot_rows(explorer)]
    assert needed[1:] == [[3, 6, 12, 15], [6, 15], [15]]
    lines = explorer.eval_on_selector_all("#taps path", "ps => ps.map(p => p.getAttribute('d'))")
    assert [path.count("M") for path in lines] == [8, 4, 2]
    assert explorer.inner_text("#dilations") == "1, 3, 9"
    assert explorer.inner_text("#holes-note") == "Steps 4, 7\N{EN DASH}10, 13."
    assert explorer.inner_text("#beyond-note") == "Steps 0\N{EN DASH}1."


def test_a_long_sequence_is_drawn_in_proportion_and_zooms(explorer):
    def shares():
        areas = explorer.evaluate("""["reached", "hole", "beyond"].map((kind) =>
            [...document.querySelectorAll(`#steps > g:last-child > .${kind}`)]
              .reduce((sum, r) => sum + r.width.baseVal.value * r.height.baseVal.value, 0))""")
        return np.array(areas) / sum(areas)

    enter(explorer, kernel=3, base=4, blocks=6, convolutions=1, length=16_000)
    assert numbers(explorer) == {"field": 2731, "reached": 729, "holes": 2002, "beyond": 13_269}
    np.testing.assert_allclose(shares(), np.array([729, 2002, 13_269]) / 16_000, atol=0.01)
    explorer.check("#zoom")
    np.testing.assert_allclose(shares(), np.array([729, 2002, 275]) / 3006, atol=0.02)


def test_the_largest_settings_keep_the_figure_small(explorer):
    enter(explorer, kernel=8, blocks=16, length=65_536)
    assert numbers(explorer)["reached"] == 65_536
    assert explorer.locator("#cone *").count() < 3000


def test_sliders_and_boxes_move_together(explorer):
    for name in ["kernel", "blocks", "base"]:
        explorer.press(f"#{name}-slider", "ArrowRight")
    assert shown_model(explorer) == tcnjax.TCN((32,) * 4, kernel_size=4, dilation_base=3)
    assert explorer.input_value("#kernel") == "4"
    enter(explorer, blocks=7, length=1024)
    assert explorer.input_value("#blocks-slider") == "7"
    assert explorer.input_value("#length-slider") == "10"

    explorer.press("#length-slider", "Home")
    for _ in range(8):  # The first of these round to the same length, and must not get stuck there.
        explorer.keyboard.press("ArrowRight")
    assert explorer.input_value("#length") == "4"


def test_entries_out_of_range_become_the_nearest_allowed(explorer):
    enter(explorer, blocks=99, kernel=-3, length="")
    values = [explorer.input_value(f"#{name}") for name in ["blocks", "kernel", "length"]]
    assert values == ["16", "1", "36"]
    enter(explorer, base=6)
    assert explorer.input_value("#blocks") == "6"
    assert shown_model(explorer) == tcnjax.TCN((32,) * 6, kernel_size=1, dilation_base=6)


def test_the_address_keeps_the_settings(explorer):
    enter(explorer, **GAPPY | {"length": 500})
    explorer.check("#zoom")
    figure = explorer.inner_html("#cone")
    explorer.reload()
    assert explorer.inner_html("#cone") == figure

    explorer.goto(explorer.url.split("#")[0] + "#kernel=many&blocks=1e9&convolutions=3&base=2.2")
    explorer.reload()
    assert shown_model(explorer) == tcnjax.TCN((32,) * 16, kernel_size=3)


def test_the_figure_saves_as_svg(explorer):
    enter(explorer, **GAPPY)
    with explorer.expect_download() as download:
        explorer.click("#save")
    figure = ElementTree.parse(download.value.path()).getroot()
    assert figure.tag == "{http://www.w3.org/2000/svg}svg"
    assert "receptive field: 14" in figure.itertext()

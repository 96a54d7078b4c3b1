"""The page that explains a prediction. Whatever comes from the data goes through `escape`."""

import base64
import textwrap
from collections.abc import Iterable
from html import escape

import numpy as np

from experiments.finance.explanation import Explanation
from experiments.finance.graph import Graph
from experiments.finance.market import Market
from experiments.finance.news import News
from tcnjax.reports import figures, pages

_HEADLINES = 10
_STYLE = """
figure { overflow-x: auto; }
td { vertical-align: top; white-space: nowrap; }
td .note { display: block; }
#days td:last-child { width: 320px; }
#days div { height: 18px; background: var(--accent); }
#headlines :is(td, th):nth-child(n + 3), #links :is(td, th) {
  text-align: left;
  white-space: normal;
}
"""


def html_of(found: Explanation, market: Market, news: News, graph: Graph) -> str:
    top = found.top_headlines(market, _HEADLINES)
    entities = sorted({entity for day, rank, _ in top for entity in news.entities[day][rank]})
    call = "a rise" if found.says_up else "a fall"
    body = f"""<p>The TCN on prices, news and knowledge (seed 0) expected <strong>{call}</strong>,
with probability {found.probability:.1%}. The index moved by {market.returns[found.day]:+z.2f}%.</p>
<p class="note">This shows what the model used, which need not be what moved the market. A part is
an input's integrated gradient from an average day, in log-odds: positive for {call}, and negative
against it.</p>
<h2>The days before</h2>
{_days(found, market)}
<h2>The headlines that mattered most</h2>
{_headlines(top, market, news, graph)}
<h2>Links between their entities</h2>
{_links(entities, graph)}
<p class="note">Headlines: J. Sun (2016), Daily News for Stock Market Prediction, CC BY-NC-SA 4.0,
for non-commercial use only. Graph: CoDEx-S (Safavi and Koutra, 2020), from Wikidata.</p>
"""
    return pages.document(
        f"The Dow Jones index on {market.dates[found.day]:%Y-%m-%d}", body, style=_STYLE
    )


def _days(found: Explanation, market: Market) -> str:
    widths = 100 * found.grad_cam / (found.grad_cam.max() or 1)
    rows = (
        [
            f"{market.dates[day]:%a %Y-%m-%d}",
            f"{market.returns[day]:+z.2f}%",
            f"{found.return_parts[step]:+z.3f}",
            f"{found.headline_parts[step].sum():+z.3f}",
            f"{found.grad_cam[step]:.3f}",
            f'<div style="width: {widths[step]:.0f}%"></div>',
        ]
        for step, day in enumerate(found.days)
    )
    return _table("days", ["day", "return", "its part", "the news's part", "Grad-CAM", ""], rows)


def _headlines(top: list[tuple[int, int, float]], market: Market, news: News, graph: Graph) -> str:
    rows = []
    for day, rank, part in top:
        event = news.events[day][rank]
        drawn = " → ".join(event) if any(event) else "no event found"
        text = f'{escape(market.headlines[day, rank])}<span class="note">{escape(drawn)}</span>'
        names = dict.fromkeys(graph.entities[entity] for entity in news.entities[day][rank])
        rows.append(
            [f"{market.dates[day]:%Y-%m-%d}", f"{part:+z.3f}", text, escape(", ".join(names))]
        )
    return _table("headlines", ["day", "part", "headline and event", "entities"], rows)


def _links(entities: list[int], graph: Graph) -> str:
    links = graph.links(entities)
    if not links:
        return "<p>The graph has no link between the entities of these headlines.</p>"
    picture = base64.b64encode(_drawn([graph.entities[e] for e in entities], links)).decode()
    tails: dict[tuple[str, str], list[str]] = {}
    for head, relation, tail in links:
        tails.setdefault((head, relation), []).append(tail)
    rows = (map(escape, (*start, ", ".join(ends))) for start, ends in tails.items())
    return f"""<img src="data:image/svg+xml;base64,{picture}" alt="The links of the table below">
{_table("links", ["entity", "relation", "to"], rows)}"""


def _drawn(names: list[str], links: list[tuple[str, str, str]]) -> bytes:
    """The entities on a ring, and a colour for each relation."""
    figure = figures.new_figure(8, 4)
    axes = figure.subplots()
    ring = np.exp(2j * np.pi * np.arange(len(names)) / len(names))
    places = dict(zip(names, ring, strict=True))
    relations, lines = sorted({relation for _, relation, _ in links}), {}
    for head, relation, tail in links:
        ends = np.array([places[head], places[tail]])
        (lines[relation],) = axes.plot(ends.real, ends.imag, f"C{relations.index(relation)}", lw=1)
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "0.6"}
    for name, place in places.items():
        label = textwrap.fill(name, 16)
        axes.text(
            place.real, place.imag, label, ha="center", va="center", bbox=box, parse_math=False
        )
    axes.set(xlim=(-1.25, 1.25), ylim=(-1.25, 1.25))
    axes.set_axis_off()
    figure.legend(lines.values(), lines.keys(), loc="outside right upper", frameon=False)
    return figures.saved(figure, "svg")


def _table(name: str, header: list[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML."""
    head = "".join(f"<th>{title}</th>" for title in header)
    body = "\n".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"""<figure><table id="{name}"><thead><tr>{head}</tr></thead><tbody>
{body}</tbody></table></figure>"""

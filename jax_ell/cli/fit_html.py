"""The record of a fit, as a web page that needs no other file."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import jax_ell as ell
from jax_ell.cli.facts import Fact
from jax_ell.cli.fit_summary import Section
from jax_ell.plotting.files import inline_svg

MOST_ROWS = 200
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 46rem;
  margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; line-height: 1.25; }
h2 { font-size: 1.15rem; margin: 2rem 0 0.5rem; }
h1, dd, p, footer { overflow-wrap: anywhere; }
dl { display: grid; grid-template-columns: auto 1fr; gap: 0.2rem 1.2rem; }
dd, figure { margin: 0; }
dt, p, footer { color: #4b5563; }
p, footer { font-size: 0.9rem; margin: 0.5rem 0; }
footer { margin-top: 2rem; }
.warning { color: #9a3412; font-weight: 600; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.3rem 0.9rem; border-bottom: 1px solid #d8dee4; text-align: right; white-space: nowrap; }
th { border-bottom-color: #1c2128; }
.words { text-align: left; }
figure { margin-top: 1.5rem; }
svg { width: 100%; height: auto; }
@media (max-width: 32rem) {
  table { font-size: 0.85rem; }
  th, td { padding: 0.3rem; white-space: normal; }
}
"""


def report_writer(
    title: str, data: str, facts: list[Fact], sections: list[Section], draw: Callable[[Any], object]
) -> Callable[[Path], object]:
    facts = [("File", "standard input" if data == "-" else Path(data).name), *facts]
    return lambda path: path.write_text(
        _as_html(escape(title), facts, sections, inline_svg(draw)), encoding="utf-8", errors="replace"
    )


def _as_html(title: str, facts: list[Fact], sections: list[Section], svg: str) -> str:
    listed = "\n".join(
        f'<dt class="{label.lower()}">{label}</dt><dd>{escape(text)}</dd>' for label, text in facts
    )
    estimates, *others = map(_section, sections)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<dl>
{listed}
</dl>
{estimates}
<figure role="img" aria-label="The estimate over the data">{svg}</figure>
{"".join(others)}
<footer>jax-ell {ell.__version__}</footer>
</body>
</html>
"""


def _section(section: Section) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "".join(
            f'<{tag} class="{"words" if k in section.words else "number"}">{escape(cell)}</{tag}>'
            for k, cell in enumerate(cells)
        )

    header, *body = section.table
    rows = "".join(f"<tr>{row('td', cells)}</tr>\n" for cells in body)
    notes = "".join(f"<p>{escape(note)}</p>\n" for note in section.notes)
    return (
        f'<h2>{section.title}</h2>\n<div class="table"><table>\n<thead><tr>{row("th", header)}</tr></thead>\n'
        f"<tbody>\n{rows}</tbody></table></div>\n{notes}"
    )

"""The record of a fit, for a terminal."""

import textwrap
from typing import Any

from jax_ell.cli.facts import WIDTH, facts_as_text
from jax_ell.cli.fit_summary import Section, facts, sections

_MOST_ROWS = 20


def as_text(record: dict[str, Any]) -> str:
    return "\n\n".join([facts_as_text(facts(record)), *map(section_as_text, sections(record, _MOST_ROWS))])


def section_as_text(section: Section) -> str:
    widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
    rows = [
        "   ".join(
            cell.ljust(widths[k]) if k in section.words else cell.rjust(widths[k])
            for k, cell in enumerate(row)
        ).rstrip()
        for row in section.table
    ]
    notes = [textwrap.fill(note, WIDTH - 2, break_on_hyphens=False) for note in section.notes]
    body = "\n".join([*rows, *([""] if notes else []), *notes])
    return f"{section.title}\n{textwrap.indent(body, '  ')}"

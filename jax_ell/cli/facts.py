"""Labelled sentences, and those on the data that every command reports."""

import textwrap
from collections.abc import Iterable
from typing import Any

from jax_ell.io.column import Column, list_places

Fact = tuple[str, str]
WIDTH = 100


def data_record(observed: Column) -> dict[str, Any]:
    return {
        "column": observed.name,
        "n": len(observed.values),
        "omitted": len(observed.omitted),
        f"omitted_{observed.unit}s": list(observed.omitted),
        "notes": list(observed.notes),
    }


def unit_of(record: dict[str, Any]) -> str:
    return "line" if "omitted_lines" in record else "row"


def data_facts(record: dict[str, Any]) -> list[Fact]:
    facts = [("Data", f"{record['n']:,} values of {record['column']!r}")]
    unit = unit_of(record)
    if places := record[f"omitted_{unit}s"]:
        facts.append(("Omitted", f"{record['omitted']:,} without a number, on {list_places(unit, places)}"))
    return facts + [("Note", note) for note in record["notes"]]


def facts_as_text(facts: Iterable[Fact]) -> str:
    return "\n".join(
        textwrap.fill(text, WIDTH, initial_indent=f"{label:<11} ", subsequent_indent=" " * 12)
        for label, text in facts
    )

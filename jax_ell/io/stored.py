"""Results as versioned JSON. A file names classes that already exist; it never imports or runs anything."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jax_ell.io.replacing import replace_file

FORMAT = "jax_ell"
VERSION = 1


def write(path: str | os.PathLike[str], value: Any) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, "value": _encode(value)}, allow_nan=False)
    replace_file(Path(path), lambda draft: draft.write_text(text, encoding="utf-8"))


def read(path: str | os.PathLike[str], bases: tuple[type, ...]) -> Any:
    """The stored value, whose objects must be subclasses of `bases`."""
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']!r}")
        if document["version"] > VERSION:
            raise ValueError(f"it has format version {document['version']}; upgrade jax_ell to read it")
        return _decode(document["value"], {_name(cls): cls for base in bases for cls in _descendants(base)})
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        reason = (
            error if isinstance(error, ValueError) else f"it is damaged or not a saved result ({error!r})"
        )
        raise ValueError(f"cannot load {path}: {reason}") from None


def _name(cls: type) -> str:
    """Free of the module, so that moving a class does not orphan stored files."""
    return f"ell.{cls.__name__}" if cls.__module__.startswith("jax_ell.") else cls.__name__


def _descendants(base: Any) -> list[type]:
    return [base] + [cls for child in base.__subclasses__() for cls in _descendants(child)]


def _is_stored(field: dataclasses.Field) -> bool:
    return field.metadata.get("stored", True)


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = {
            field.name: _encode(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if _is_stored(field)
        }
        return {"type": _name(type(value)), "fields": fields}
    if isinstance(value, dict):
        return {"entries": [[key, _encode(entry)] for key, entry in value.items()]}
    if isinstance(value, tuple | list):
        return [_encode(entry) for entry in value]
    if callable(value):
        raise ValueError(f"a result that holds a function cannot be saved, and this holds {value!r}")
    if not isinstance(value, np.ndarray | np.generic | jax.Array):
        return value
    array = np.asarray(value)
    record = {"dtype": array.dtype.name, "shape": array.shape}
    if array.dtype == bool:
        return record | {"true_at": np.flatnonzero(array).tolist()}
    # JSON has no infinity or NaN, so those are written as text.
    return record | {
        "values": [entry if np.isfinite(entry) else str(entry) for entry in array.ravel().tolist()]
    }


def _decode(record: Any, classes: dict[str, type]) -> Any:
    if isinstance(record, list):
        return tuple(_decode(entry, classes) for entry in record)
    if not isinstance(record, dict):
        return record
    if "entries" in record:
        return {key: _decode(entry, classes) for key, entry in record["entries"]}
    if "true_at" in record:
        mask = np.zeros(record["shape"], bool)
        mask.flat[record["true_at"]] = True
        return mask[()]
    if "dtype" in record:
        return np.array(record["values"], object).astype(record["dtype"]).reshape(record["shape"])[()]
    if record["type"] not in classes:
        raise ValueError(f"it uses the class {record['type']!r}; define or import that first")
    # Built as a pytree is, since a result from `vmap` has shapes that its constructors would refuse.
    value: Any = object.__new__(classes[record["type"]])
    for field in dataclasses.fields(value):
        entry = _decode(record["fields"][field.name], classes) if _is_stored(field) else field.default
        object.__setattr__(value, field.name, entry)
    return value

"""The arguments of a call, as the extension takes them."""

import math
import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import _core
from ._cells import (
    array_of,
    cells_of,
    columns_of,
    is_from,
    is_pandas,
    is_path,
    is_table,
    numbers_of,
    text_of,
)
from ._errors import Error, refusal

if TYPE_CHECKING:
    from ._model import Model

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
Evidence: TypeAlias = Mapping[str, Any] | Names | os.PathLike[str] | None

_SCALARS = (bool, int, float, type(None), np.generic)
_FILE = re.compile(r"[^=]*\.(json|evid)(\.gz)?", re.IGNORECASE)


class Expression(NamedTuple):
    """Source text for `constants=`, as in Expression("2 * N"). A plain str is a text."""

    source: str


class Limits(NamedTuple):
    seed: int
    threads: int | None
    memory: int | None

    def of_call(self, seed: int | None = None, time_limit: float | None = None) -> _core.Limits:
        if time_limit is not None and not 0 < time_limit <= 1e9:
            raise refusal("it is a number of seconds above 0", place="time_limit=")
        return _core.Limits(
            whole(self.seed if seed is None else seed, "seed=", 0, 2**64 - 1),
            0 if self.threads is None else whole(self.threads, "threads=", 1, 2**16),
            4 << 30 if self.memory is None else whole(self.memory, "memory=", 1, 2**62),
            time_limit,
        )


def whole(value: Any, place: str, least: int = 0, most: int = 2**62) -> int:
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else value
        if least <= operator.index(number) <= most:
            return operator.index(number)
    except TypeError:
        pass
    raise refusal(f"it is a whole number from {least} to {most}, not {value!r}", place=place)


def optional_whole(value: Any, place: str, least: int = 0) -> int | None:
    return None if value is None else whole(value, place, least)


def names(given: Names | None) -> list[str]:
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    return [str(name) for name in given]


def source_of(value: Any, place: str) -> str:
    """An expression with that value."""
    if isinstance(value, Expression):
        return value.source
    if isinstance(value, str | os.PathLike):
        return _core.quote(os.fspath(value))
    if isinstance(value, range) and value.step == 1:
        return f"({value.start}..<{value.stop})"
    is_indexed = is_pandas(value, "Series") or is_pandas(value, "DataFrame")
    labelled = is_indexed and value.index.dtype.kind not in "iuM"
    if is_pandas(value, "DataFrame"):
        rows = [row for _, row in value.iterrows()]
        return source_of(dict(zip(value.index, rows, strict=True)) if labelled else rows, place)
    if isinstance(value, Mapping) or labelled:
        items = (f"{source_of(k, place)}: {source_of(v, place)}" for k, v in value.items())
        return f"{{{', '.join(items)}}}"
    if hasattr(value, "__array__"):
        value = np.asanyarray(value).tolist()
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(source_of(item, place) for item in value)}]"
    if isinstance(value, str):
        return _core.quote(value)
    if isinstance(value, int | float) and not math.isnan(value):
        return text_of(value)
    raise refusal(f"{value!r} is no value of a constant", place=place)


def load_options(constants: Mapping[str, Any] | None, data: Mapping[str, Any] | None) -> Any:
    def source(name: str, value: Any) -> Any:
        if is_path(value):
            return os.fsencode(value)
        place = f"data= {name}"
        return columns_of(value, place) if is_table(value) else numbers_of(value, place)

    return (
        [(name, source_of(v, f"constants= {name}")) for name, v in (constants or {}).items()],
        {name: source(name, value) for name, value in (data or {}).items()},
    )


def cases_of(cases: Any, weights: str | None, ignore: Names | None) -> Any:
    if weights is not None and not isinstance(weights, str):
        raise refusal("it is the name of a column of the cases", place="weights=")
    if cases is None:
        if weights or ignore:
            raise refusal("a column is named, but there are no cases")
        return None
    source = os.fsencode(cases) if is_path(cases) else columns_of(cases, "cases=")
    return source, weights or "", names(ignore)


@contextmanager
def naming_rows(table: Any) -> Iterator[None]:
    """An error counts the rows from 1. This adds the label that the row has in its DataFrame."""
    try:
        yield
    except Error as error:
        lines = [one.line for one in error.diagnostics if one.file == _core.CASES and one.line]
        if lines and is_pandas(table, "DataFrame") and lines[0] <= len(table):
            label = table.index[lines[0] - 1]
            error.args = (f"{error}\n   = note: that is the row with the index {label}",)
        raise


def _has_labels(index: Any) -> bool:
    return type(index).__name__ != "RangeIndex" or (index.start, index.step) != (0, 1)


def _in_order_of_labels(model: "Model", name: str, value: Any, place: str) -> Any:
    """On an axis that is not numbered from 0, a Series or a DataFrame goes by its own labels."""
    variable = model.variables.get(name) or model.variables.get(name.partition("[")[0].strip())
    if not variable or value.ndim > len(variable.shape):
        return value
    for axis, labels in enumerate(variable.labels[-value.ndim :]):
        own = value.axes[axis]
        if not _has_labels(own) or (labels == list(range(len(labels))) and ".." not in name):
            continue
        if ".." in name and name not in model.variables:
            if own.dtype.kind in "iuM":
                continue
            raise refusal("a range goes by position", "give its values as an array", place)
        known = set(labels)
        strangers = [label for label in own if label not in known]
        if strangers and len(own) == len(labels) and not isinstance(labels[0], str):
            continue  # such as dates, or rows that are left of a larger table
        if strangers or own.has_duplicates:
            fault = f"{strangers[0]!r} is not an index" if strangers else "a label repeats an index"
            raise refusal(f"{fault} of '{variable.name}'", place=place)
        value = value.reindex(labels) if axis == 0 else value.reindex(columns=labels)
    return value


def _observation(model: "Model", name: str, value: Any, place: str) -> Any:
    if isinstance(value, Mapping):
        if not value:
            raise refusal(f"the likelihood of '{name}' is 0 in every state", place=place)
        states = cells_of(array_of([text_of(state) for state in value]), place)
        return states, (), numbers_of(list(value.values()), place).ravel().tolist()
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        return text_of(value)
    variable = model.variables.get(name)
    if isinstance(value, tuple | list) and variable and not variable.shape and variable.grid:
        return text_of(tuple(value))
    if is_from(value, "pandas") and hasattr(value, "axes"):
        value = _in_order_of_labels(model, name, value, place)
    array = array_of(value)
    if array.ndim == 0:
        return text_of(array[()])
    return cells_of(array if array.ndim == 1 else array.reshape(-1), place), array.shape, ()


def _values(model: "Model", given: Any, place: str) -> list[tuple[str, Any]]:
    return [
        (
            str(name),
            value
            if type(value) is str
            else text_of(value)
            if isinstance(value, _SCALARS)
            else _observation(model, str(name), value, place),
        )
        for name, value in given.items()
    ]


def layer_of(model: "Model", evidence: Evidence, do: Evidence = None) -> Any:
    """(values, values that are set, settings, settings that intervene, a file), or the first."""
    if do is None and (evidence is None or type(evidence) is dict):
        return (_values(model, evidence, "evidence=") if evidence else (),)

    def split(given: Any, place: str) -> tuple[list[tuple[str, Any]], list[str]]:
        if hasattr(given, "columns"):
            raise refusal("a table is many cases", "give it to ask_cases", place)
        return (_values(model, given, place), []) if hasattr(given, "items") else ([], names(given))

    file = None
    if isinstance(evidence, os.PathLike) or (
        isinstance(evidence, str) and _FILE.fullmatch(evidence)
    ):
        file, evidence = os.fsencode(evidence), None
    (observed, settings), (set_to, interventions) = split(evidence, "evidence="), split(do, "do=")
    return observed, set_to, settings, interventions, file

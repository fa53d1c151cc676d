"""The answers to a table of cases, as a DataFrame."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core
from ._answer import categorical
from ._cells import cells_of, is_from, is_path, series_of
from ._errors import refusal, warn
from ._inputs import naming_rows

if TYPE_CHECKING:
    from pandas import DataFrame

_APPROXIMATE, _UNSETTLED = 1, 2  # as CaseTable::Status


class TableRequest(NamedTuple):
    queries: list[str]
    engine: str
    echo: list[str]
    status: bool

    def table(self, model: _core.Model, header: list[str]) -> _core.Table:
        return _core.Table(model, self.queries, self.engine, header, self.echo)


def read_frame(model: _core.Model, path: Any, limits: _core.Limits) -> "DataFrame":
    """A CSV file, read as the command reads it."""
    import pandas

    columns = [
        pandas.Series(np.array([*labels, None], object)[np.frombuffer(codes, np.int32)], name=name)
        for name, labels, codes in model.read_cases(os.fsencode(path), limits)
    ]
    return pandas.concat(columns, axis=1)


def _warn_of(status: Any, notify: Callable[[str], None]) -> None:
    hint = "\n   = hint: status=True adds a column that says which"
    if unsettled := np.count_nonzero(status == _UNSETTLED):
        notify(f"warning: an engine stopped or did not converge in {unsettled} of the rows{hint}")
    if approximate := np.count_nonzero(status == _APPROXIMATE):
        notify(f"warning: the answers are approximate in {approximate} of the rows{hint}")


def answer_table(
    model: _core.Model,
    cases: Any,
    request: TableRequest,
    limits: _core.Limits,
    rows_before: int = 0,
    notify: Callable[[str], None] | None = None,
) -> "DataFrame":
    """With `notify`, it is a part of a table whose header has had its warnings already."""
    import pandas

    if is_path(cases):
        cases = read_frame(model, cases, limits)
    columns = series_of(cases, "cases=")
    if len({len(values) for _, values in columns}) > 1:
        raise refusal("the columns differ in length", place="cases=")
    table = request.table(model, [name for name, _ in columns])
    names, domains, observed, echoed, _ = table.lay_out(limits, notify is None)
    indexes = (values.index for _, values in columns if is_from(values, "pandas"))
    index = next(indexes, pandas.RangeIndex(len(columns[0][1])))
    cells = [(columns[c][0], cells_of(columns[c][1], "cases=")) for c in observed]
    with naming_rows(cases):
        view, flags, errors = table.fill(cells, len(index), rows_before, request.status, limits)

    numbers, status = np.asarray(view), np.asarray(flags)
    if any(domain is not None for domain in domains):
        results = {
            name: categorical(domain, np.nan_to_num(column, nan=-1).astype(int))
            if domain
            else column
            for name, domain, column in zip(names, domains, numbers, strict=True)
        }
        frame = pandas.DataFrame(results, index=index)
    else:
        frame = pandas.DataFrame(numbers.T, index=index, columns=names, copy=False)

    def insert(place: int, name: str, values: Any) -> None:
        while name in frame.columns:
            name = f"columns.{name}"
        frame.insert(place, name, values)

    if request.status:
        messages = np.full(len(index), None, object)
        messages[list(errors)] = list(errors.values())
        insert(frame.shape[1], "exact", status < _APPROXIMATE)
        insert(frame.shape[1], "converged", status < _UNSETTLED)
        insert(frame.shape[1], "error", pandas.array(messages, dtype="string"))
    else:
        _warn_of(status, notify or warn)
    for place, c in enumerate(echoed):
        insert(place, columns[c][0], getattr(columns[c][1], "array", columns[c][1]))
    return frame

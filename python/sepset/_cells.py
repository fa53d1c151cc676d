"""Python's values, arrays and tables, in the few forms that the extension reads."""

import contextlib
import os
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import refusal

# Numbers; or labels, a code for each cell, and whether the labels are the column's states.
Cells: TypeAlias = NDArray[np.float64] | tuple[list[str], NDArray[np.int32], bool]
Columns: TypeAlias = list[tuple[str, Cells]]

_EXACT_INTEGERS = 2**53


def is_from(value: object, package: str) -> bool:
    """Without importing the package."""
    return any(kind.__module__.startswith(package) for kind in type(value).__mro__)


def is_pandas(value: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def text_of(value: Any) -> str:
    """As a CSV file would have it. A blank is empty."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, tuple):  # a site
        return f"[{', '.join(map(text_of, value))}]"
    pandas = sys.modules.get("pandas")
    blank = value is None or value is np.ma.masked
    return "" if blank or (pandas and pandas.isna(value) is True) else str(value)


def _kind_of(values: Any) -> str:
    return str(getattr(values.dtype, "kind", "O"))


def numbers_of(values: Any, place: str) -> NDArray[np.float64]:
    """The array itself if it is contiguous float64. A blank or a masked element is NaN."""
    if is_from(values, "pandas") and values.ndim == 1 and _kind_of(values) in "biuf":
        values = values.to_numpy(dtype=np.float64, na_value=np.nan)
    try:
        array = np.asanyarray(values)
        if array.dtype.kind in "cmMV":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype.kind == "O":
            array = np.vectorize(_number_of, otypes=[np.float64])(array)
        array = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise refusal(f"this is no array of real numbers: {error}", place=place) from None
    return np.require(array, np.float64, ["C", "A", "E"])


def _number_of(value: Any) -> float:
    return float(value) if text_of(value) else np.nan


def _coded(labels: Any, codes: Any, are_states: bool = False) -> Cells:
    return [text_of(label) for label in labels], np.ascontiguousarray(codes, np.int32), are_states


def _factorized(values: Any) -> Cells:
    if is_from(values, "pandas"):
        with contextlib.suppress(TypeError):  # a cell that cannot be hashed
            codes, labels = values.array.factorize()
            return _coded(labels, codes)
    elif values.dtype.kind != "O" and not np.ma.isMaskedArray(values):
        return _coded(*np.unique(values, return_inverse=True))
    seen: dict[str, int] = {}
    codes = [seen.setdefault(text_of(value), len(seen)) for value in values]
    return _coded(seen, codes)


def cells_of(values: Any, place: str) -> Cells:
    """Of a Series, or of an array with one axis."""
    if values.dtype.name == "category":
        return _coded(values.cat.categories, values.cat.codes, True)
    kind = _kind_of(values)
    if kind not in "iuf":
        return _factorized(values)
    numbers = numbers_of(values, place)
    # Long keys would run together as numbers.
    rounded = kind != "f" and (np.abs(numbers) >= _EXACT_INTEGERS).any()
    return _factorized(values) if rounded else numbers


def array_of(values: Any) -> Any:
    """A list keeps its mixed types: NumPy would make text of a None's neighbours."""
    if is_pandas(values, "Series") or isinstance(values, np.ndarray):
        return values
    if is_from(values, "pandas") and values.ndim == 1:
        return sys.modules["pandas"].Series(values)
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    array = np.array(values, dtype=object)
    return array.astype(float) if all(type(x) is float for x in array.flat) else array


def is_table(value: Any) -> bool:
    is_structured = isinstance(value, np.ndarray) and value.dtype.names is not None
    return is_structured or isinstance(value, Mapping) or hasattr(value, "columns")


def series_of(table: Any, place: str) -> list[tuple[str, Any]]:
    """The columns of a DataFrame, a dict or a structured array, with their names."""
    if is_from(table, "dask"):
        hint = "only ask_cases and fit(cases=...) do; its compute() gives a pandas DataFrame"
        raise refusal("this call takes no Dask DataFrame", hint, place)
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    if not is_table(table) or not hasattr(table, "items"):
        hint = "give a DataFrame, a dict of columns or the path of a CSV file"
        raise refusal(f"a {type(table).__name__} has no named columns", hint, place)
    columns = [(str(name).strip(), array_of(values)) for name, values in table.items()]
    indexed = [values for _, values in columns if is_from(values, "pandas")]
    if isinstance(table, Mapping) and any(not c.index.equals(indexed[0].index) for c in indexed):
        raise refusal("the columns have different indexes", "join them in a DataFrame", place)
    for name, values in columns:
        if values.ndim != 1:
            raise refusal(f"column '{name}' has {values.ndim} axes, and not 1", place=place)
    return columns


def columns_of(table: Any, place: str) -> Columns:
    return [(name, cells_of(values, place)) for name, values in series_of(table, place)]

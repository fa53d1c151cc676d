"""Results that are mostly for reading: a command's report, and a picture."""

import json
from typing import TYPE_CHECKING, Any

from ._errors import refusal

if TYPE_CHECKING:
    from pandas import DataFrame


class Report:
    """What a command prints. It shows as the text, and each key of the JSON is an attribute."""

    def __init__(self, text: str, json_text: str) -> None:
        self._text = text.rstrip()
        self._json = json_text
        vars(self).update(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON."""
        return dict(json.loads(self._json))

    def to_frame(self) -> "DataFrame":
        """An effect's table, with a row for each exposure; or the statements of independence."""
        import pandas

        fields = vars(self)
        if "effect" in fields:
            return pandas.DataFrame.from_dict(fields["effect"], orient="index")
        if "mean" in fields:
            return pandas.DataFrame({"mean": fields["mean"]})
        if "statements" in fields:
            return pandas.DataFrame(fields["statements"])
        raise refusal("this report has no table", "to_dict() has all that it says")

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __getattr__(self, key: str) -> Any:
        known = ", ".join(name for name in vars(self) if not name.startswith("_"))
        raise AttributeError(f"this report has no '{key}', but {known}")

    def __bool__(self) -> bool:
        raise TypeError("a report is neither true nor false: read one of its fields")

    def __repr__(self) -> str:
        return self._text


class Picture(str):
    """SVG text, which a notebook shows as the picture."""

    def _repr_svg_(self) -> str:
        return str(self)

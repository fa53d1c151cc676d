"""Checks the includes against the table of layers in docs/architecture.md."""

import re
import sys
from collections import defaultdict
from fnmatch import fnmatch
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

TOPS = ("runtime", "compiler", "cli", "python")


def unit_of(file: Path) -> str:
    """A file's folder. A file directly in a library stands for itself."""
    loose = len(file.parts) == 2 and file.parts[0] != "cli"
    return (file if loose else file.parent).as_posix()


def read_includes(root: Path) -> dict[str, set[str]]:
    includes: dict[str, set[str]] = defaultdict(set)
    for file in (file for top in TOPS for file in (root / top).rglob("*.[ch]pp")):
        unit = unit_of(file.relative_to(root))
        paths = map(Path, re.findall(r'#\s*include "([^"]+)"', file.read_text()))
        includes[unit] |= {unit_of(path) for path in paths if path.parts[0] in TOPS} - {unit}
    return includes


def find_faults(root: Path) -> list[str]:
    page = (root / "docs/architecture.md").read_text()
    rows = re.findall(rf"^\| `((?:{'|'.join(TOPS)})[^`]*)` \|", page, re.MULTILINE)
    includes = read_includes(root)
    layer = {unit: k for k, row in enumerate(rows) for unit in includes if fnmatch(unit, row)}
    faults = [f"{unit} has no row" for unit in includes if unit not in layer]
    faults += [f"{row} has no code" for k, row in enumerate(rows) if k not in layer.values()]
    for unit, place in layer.items():
        above = (other for other in includes[unit] if layer.get(other, 0) > place)
        faults += [f"{unit} includes {other}, which is above it" for other in above]
    try:
        TopologicalSorter(includes).prepare()
    except CycleError as error:
        faults.append("a cycle: " + " <- ".join(error.args[1]))
    return sorted(faults)


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(__file__).resolve().parents[1])) or None)

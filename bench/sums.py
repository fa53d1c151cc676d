#!/usr/bin/env python3
"""log10 Z of models that are hard for elimination, by the defaults and by plain BP.

Reads a folder as search.py does, and adds Ising tori, whose Z is known (Kaufman 1949). Prints a
Markdown table. Times are CPU seconds of the whole process, on one thread. Fails if a known Z is
outside the bounds, or five standard errors away.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path

from search import timed

TORI = ((64, 0.3), (64, 0.44), (64, 1.0), (128, 1.0))
TORUS = """const G = grid({side}, {side}, wrap = true)
var s[G] : {{-1, 1}}
plate (p, q) in edges(G) {{ energy -{coupling} * s[p] * s[q] }}
"""
LN10 = math.log(10)


def torus_log_z(side: int, coupling: float) -> float:
    cosh, sinh = math.cosh(2 * coupling), math.sinh(2 * coupling)
    gaps = [math.acosh(cosh**2 / sinh - math.cos(math.pi * k / side)) for k in range(1, 2 * side)]
    gaps.insert(0, 2 * coupling + math.log(math.tanh(coupling)))
    terms = []
    for half in (gaps[0::2], gaps[1::2]):
        log_cosh = sum(side * abs(g) / 2 + math.log1p(math.exp(-side * abs(g))) for g in half)
        terms.append((log_cosh, 1 + math.prod(math.tanh(side * g / 2) for g in half)))
    peak = max(log for log, _ in terms)
    total = sum(math.exp(log - peak) * factor for log, factor in terms)
    return side**2 / 2 * math.log(2 * sinh) + peak + math.log(total / 2)


def print_row(program: Path, model: Path, options: list[str], truth: float | None = None) -> None:
    def ask(engine: str) -> tuple[dict[str, float], float]:
        command = [str(program), "run", str(model), *options, "--json", "--threads", "1"]
        output, seconds = timed([*command, "--query", f"log_z() using {engine}"], model.parent)
        return json.loads(output)["queries"]["log_z"], seconds

    got, seconds = ask("auto")
    low, high = got.get("lower_bound", -math.inf), got.get("upper_bound", math.inf)
    error = got.get("standard_error", math.inf)
    stated = (
        f"± {error / LN10:.2g}" if error < math.inf else f"{low / LN10:.1f} to {high / LN10:.1f}"
    )
    cells = [
        model.name.removesuffix(".gz").removesuffix(".uai").removesuffix(".sep"),
        str(got["engine"]),
        f"{got['value'] / LN10:.4f}",
        "exact" if got["exact"] else stated,
        "" if truth is None else f"{truth / LN10:.4f}",
        f"{seconds:.1f}",
        f"{ask('bp')[0].get('value', math.nan) / LN10:.1f}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)
    if truth is not None and not (low <= truth <= high and abs(got["value"] - truth) <= 5 * error):
        sys.exit(f"{model.name}: the stated error does not cover {truth}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sepset", type=Path, default=Path("build/sepset"))
    arguments = parser.parse_args()
    program = arguments.sepset.resolve()

    print("| Instance | Engine | log₁₀ Z | Stated error | Known | Seconds | `bp` |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for path in sorted([*arguments.folder.glob("*.uai"), *arguments.folder.glob("*.uai.gz")]):
        given = path.with_name(path.name.removesuffix(".gz").removesuffix(".uai") + ".evid")
        options = ["--evidence", str(given.resolve())] if given.exists() else []
        print_row(program, path.resolve(), options)
    with tempfile.TemporaryDirectory() as scratch:
        for side, coupling in TORI:
            model = Path(scratch, f"Ising torus, {side} x {side}, J = {coupling}.sep")
            model.write_text(TORUS.format(side=side, coupling=coupling))
            print_row(program, model, [], torus_log_z(side, coupling))


if __name__ == "__main__":
    main()

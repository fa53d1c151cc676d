#!/usr/bin/env python3
"""How time and memory grow with the size of a model that is written the plain way.

Runs each model in growth/ at its usual size N and at 10 N, on made-up data, and prints a Markdown
table. Times are CPU seconds of the whole process, on one thread. An exponent is the log10 of the
ratio between the two sizes, so start-up makes it too low where the smaller run is very short.

The command `fit` takes the constants that have a space as parameters, and leaves out the queries.
`cases` is `run --cases` on ten rows, each the data with other blanks. `test` holds the model to the
answer of `run`.
"""

import argparse
import csv
import json
import math
import os
import re
import resource
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random
from typing import Any, TypedDict

from growth_shapes import SHAPES

MODELS = Path(__file__).resolve().parent / "growth"
SIZE = re.compile(r"^const N += (\d+)$", re.MULTILINE)
WITH_A_SPACE = re.compile(r"^const(?= [^=\n]*:)", re.MULTILINE)
QUERY = re.compile(r"^query .*$", re.MULTILINE)
ROWS = 10
COMMANDS = {
    "run": ["run", "model.sep", "--json"],
    "fit": ["fit", "unfitted.sep", "--json"],
    "cases": ["run", "model.sep", "--cases", "cases.csv"],
    "test": ["test", "model.sep"],
}


class Cost(TypedDict):
    outcome: str
    seconds: float
    megabytes: float


ANSWERED = ("exact", "approximate", "not converged", "passed")
SKIPPED = Cost(outcome="skipped", seconds=0, megabytes=0)


def usual_size(name: str) -> int:
    return SHAPES[name].size or int(SIZE.findall((MODELS / f"{name}.sep").read_text())[0])


def columns(name: str, array: object, *index: int) -> Iterator[tuple[str, object]]:
    if isinstance(array, dict):
        yield from array.items()
    elif isinstance(array, list):
        for i, item in enumerate(array):
            yield from columns(name, item, *index, i)
    elif array is not None:
        yield f"{name}[{','.join(map(str, index))}]", array


def write_files(name: str, size: int, folder: Path) -> None:
    shape, rng = SHAPES[name], Random(1)
    arrays = shape.make(size, rng)
    text = arrays.pop("text", None) or (MODELS / f"{name}.sep").read_text()
    text = SIZE.sub(f"const N = {size}", text)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.sep").write_text(text)
    (folder / "unfitted.sep").write_text(QUERY.sub("", WITH_A_SPACE.sub("param", text)))
    for key, array in arrays.items():
        (folder / f"{key}.json").write_text(json.dumps(array))
    if shape.observed:
        cells = dict(columns(shape.observed, arrays[shape.observed]))
        with (folder / "cases.csv").open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(cells)
            for _ in range(ROWS):
                rows.writerow(x if rng.random() < 0.95 else "NA" for x in cells.values())


def outcome(status: int, output: Path) -> str:
    if status in (-signal.SIGXCPU, -signal.SIGKILL):
        return "over"
    if status != 0:
        return "refused" if status in (2, 3) else "failed"
    with output.open() as lines:
        flags = {flag for line in lines for flag in re.findall(r'"(exact|converged)": false', line)}
    return "not converged" if "converged" in flags else "approximate" if flags else "exact"


def measure(program: Path, command: str, folder: Path, cap: int) -> Cost:
    output = folder / ("model.expected.json" if command == "run" else f"{command}.out")
    with output.open("w") as out, (folder / f"{command}.err").open("w") as errors:
        child = subprocess.Popen(
            [str(program), *COMMANDS[command], "--threads", "1"],
            stdout=out,
            stderr=errors,
            cwd=folder,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (cap, cap)),
        )
        _, status, usage = os.wait4(child.pid, 0)
    ended = outcome(os.waitstatus_to_exitcode(status), output)
    return Cost(
        outcome="passed" if command == "test" and ended == "exact" else ended,
        seconds=usage.ru_utime + usage.ru_stime,
        megabytes=usage.ru_maxrss / 1024,
    )


def measure_shape(program: Path, name: str, scratch: Path, cap: int) -> dict[str, list[Cost]]:
    """Each command's costs at the two sizes. What is sure to be over the cap is skipped."""
    costs: dict[str, list[Cost]] = {command: [] for command in SHAPES[name].commands}
    for size in (usual_size(name), 10 * usual_size(name)):
        folder = scratch / f"{name}_{size}"
        # A child's peak memory starts at its parent's, so the data are made in another process.
        with ProcessPoolExecutor(1) as worker:
            worker.submit(write_files, name, size, folder).result()
        for command, so_far in costs.items():
            run = costs["run"][-1]["outcome"] if "run" in costs and command != "run" else "exact"
            hopeless = (
                any(cost["outcome"] in ("over", "skipped") for cost in so_far)
                or (command == "cases" and run in ("over", "skipped"))
                or (command == "test" and run not in ANSWERED)
            )
            so_far.append(SKIPPED if hopeless else measure(program, command, folder, cap))
    return costs


def seconds(cost: Cost) -> str:
    if cost["outcome"] not in ANSWERED:
        return cost["outcome"]
    return f"{cost['seconds']:.2f}" + {"approximate": " ~", "not converged": " ?"}.get(
        cost["outcome"], ""
    )


def print_row(name: str, command: str, costs: list[Cost], earlier: list[Cost]) -> None:
    small, large = costs
    cells = [name, command, f"{usual_size(name):,}", *map(seconds, [*earlier, *costs])]
    cells += [f"{cost['megabytes']:.0f}" if cost["outcome"] in ANSWERED else "" for cost in costs]
    if all(cost["outcome"] in ANSWERED for cost in costs):
        ratios = large["seconds"] / small["seconds"], large["megabytes"] / small["megabytes"]
        cells += [f"{math.log10(ratio):.1f}" for ratio in ratios]
    else:
        cells += ["", ""]
    print("| " + " | ".join(cells) + f" | {SHAPES[name].needs} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"of {', '.join(SHAPES)}")
    parser.add_argument("--sepset", type=Path, default=Path("build/sepset"))
    parser.add_argument("--cap", type=int, default=10, help="CPU seconds for one run")
    parser.add_argument("--json", type=Path, help="write the measurements to this file")
    parser.add_argument("--before", type=Path, help="show the times in such a file too")
    parser.add_argument("--keep", type=Path, help="leave models, data and answers in this folder")
    options = parser.parse_args()
    if unknown := [name for name in options.shapes if name not in SHAPES]:
        parser.error(f"no such shape: {', '.join(unknown)}")
    before: dict[str, Any] = json.loads(options.before.read_text()) if options.before else {}

    titles = ["N", *(["Before, s", "at 10 N"] if before else []), "Seconds", "at 10 N"]
    titles += ["MB", "at 10 N", "Exponent of time", "of memory", "The job's"]
    print(f"`~` is approximate, `?` has not converged, and `over` is past {options.cap} s.\n")
    print(f"| Shape | Command | {' | '.join(titles)} |\n|---|---|{'--:|' * len(titles)}")
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.shapes or SHAPES:
            folder = options.keep or Path(scratch)
            results[name] = measure_shape(options.sepset.resolve(), name, folder, options.cap)
            for command, costs in results[name].items():
                earlier = before.get(name, {}).get(command, [SKIPPED] * 2) if before else []
                print_row(name, command, costs, earlier)
            if options.json:
                options.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()

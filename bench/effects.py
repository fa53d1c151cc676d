#!/usr/bin/env python3
"""sepset effect beside dagitty, on sparse causal graphs.

Prints a Markdown table of CPU seconds. Sepset's time is that of the whole process, which reads the
graph, lists sets and instruments, and derives a formula. Dagitty's are those of adjustmentSets and
of instrumentalVariables alone, and need Rscript with dagitty.
"""

import argparse
import itertools
import json
import random
import resource
import subprocess
import tempfile
from pathlib import Path

PEER = """
suppressMessages(library(dagitty))
words <- commandArgs(TRUE)
graph <- dagitty(paste(readLines(words[1]), collapse = "\\n"))
seconds <- sum(system.time(found <- if (words[2] == "sets")
  adjustmentSets(graph, max.results = 1000) else instrumentalVariables(graph))[1:2])
cat(seconds, length(found))
"""
Graph = tuple[list[str], int, int]  # edges, exposure, outcome


def sparse(size: int, hidden: float = 0) -> Graph:
    """Two parents each, among the 50 nodes before; and `hidden` common causes for each node."""
    draw = random.Random(1)
    pairs = {(draw.randrange(max(0, v - 50), v), v) for v in range(1, size) for _ in range(2)}
    x, mediator, y = size - 60, size - 30, size - 1
    edges = [f"v{a} -> v{b}" for a, b in sorted(pairs | {(x, mediator), (mediator, y)})]
    ends = {
        (a, a + draw.randrange(1, 50)) for a in draw.sample(range(size - 50), int(hidden * size))
    }
    return edges + [f"v{a} <-> v{b}" for a, b in sorted(ends)], x, y


def front_door(size: int) -> Graph:
    edges = [f"v{a} -> v{b}" for a, b in itertools.pairwise(range(size))]
    return [*edges, f"v{size // 2} <-> v{size - 1}"], size // 2, size - 1


GRAPHS = {
    "two parents each": sparse,
    "and a `<->` for every two nodes": lambda size: sparse(size, 0.5),
    "a chain with a front door": front_door,
}


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def time_peer(path: Path, job: str, options: argparse.Namespace) -> str:
    command = [options.rscript, "-e", PEER, path, job]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=options.patience)
    except subprocess.TimeoutExpired:
        return f"over {options.patience} (wall)"
    if done.returncode != 0:
        return "fails"
    seconds, count = done.stdout.split()
    return f"{float(seconds):.2f} ({count})"


def race(name: str, size: int, path: Path, options: argparse.Namespace) -> str:
    edges, x, y = GRAPHS[name](size)
    path.write_text("\n".join(["dag {", f"v{x} [exposure]", f"v{y} [outcome]", *edges, "}", ""]))
    start = cpu_seconds()
    command = [options.program, "effect", path, "--json"]
    got = json.loads(subprocess.check_output(command))
    cells = [name, f"{size:,}", f"{cpu_seconds() - start:.3f}"]
    cells += [str(len(got["adjustment_sets"])), str(len(got["instruments"]))]
    for job in ("sets", "instruments"):
        cells.append(time_peer(path, job, options) if size <= options.peer_size else "")
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--peer-size", type=int, default=1000, help="the most nodes for dagitty")
    parser.add_argument("--patience", type=int, default=120, help="seconds to wait for dagitty")
    options = parser.parse_args()
    print("| Graph | Nodes | Sepset | Sets | Instruments | dagitty's sets | its instruments |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, size in itertools.product(GRAPHS, options.sizes):
            print(race(name, size, Path(folder) / "graph.dagitty", options), flush=True)


if __name__ == "__main__":
    main()

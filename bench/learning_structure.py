#!/usr/bin/env python3
"""sepset learn beside bnlearn, on cases drawn from Bayesian networks.

Prints a Markdown table: each learned network's BIC less that of the true one, and CPU seconds on
one thread. Sepset's time is that of the whole process; bnlearn's leaves out starting R and reading
the file. Needs Rscript with bnlearn, which also scores the true network.
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PEER = """
suppressMessages(library(bnlearn))
words <- commandArgs(TRUE)
cases <- read.csv(words[1], colClasses = "factor", check.names = FALSE, na.strings = "")
cases <- cases[sapply(cases, nlevels) > 1]
truth <- empty.graph(names(cases))
edges <- as.matrix(read.csv(words[2], header = FALSE))
arcs(truth) <- edges[edges[, 1] %in% names(cases) & edges[, 2] %in% names(cases), ]
seconds <- sum(system.time(found <- match.fun(words[3])(cases))[1:2])
found <- tryCatch(score(cextend(found), cases), error = function(e) NaN)
cat(format(c(score(truth, cases), found, seconds), digits = 15))
"""
PEER_METHODS = {"search": "tabu", "pc": "pc.stable", "tree": "chow.liu"}


def call(program: Path, *words: object) -> tuple[Any, float]:
    """The JSON of a command, and its CPU seconds."""
    before = os.times()
    done = subprocess.run([program, *map(str, words), "--json"], capture_output=True, check=True)
    after = os.times()
    return json.loads(done.stdout), sum(after[2:4]) - sum(before[2:4])


def write_csv(path: Path, rows: list[list[str]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def race(network: Path, folder: Path, options: argparse.Namespace) -> str:
    program = options.program
    drawn = call(program, "run", network, "--query", f"q = sample(count = {options.rows})")[0]
    samples = drawn["queries"]["q"]["samples"]
    names = sorted(samples[0])  # the file's own order would give the directions away
    # The prefix keeps a state such as 0 or NA a word for both programs.
    rows = [[f"s{sample[name]}" for name in names] for sample in samples]
    cases = write_csv(folder / "cases.csv", [names, *rows])
    picture = call(program, "graph", network)[0]
    edges = write_csv(folder / "edges.csv", picture["directed"])

    ours, seconds = call(program, "learn", cases, "--method", options.method, "--threads", 1)
    peer = [options.rscript, "-e", PEER, cases, edges, PEER_METHODS[options.method]]
    truth, theirs, peer_seconds = map(float, subprocess.check_output(peer).split())
    return (
        f"| {network.name.split('.')[0]} | {len(names)} | {options.rows:,} "
        f"| {ours['score'] - truth:+,.0f} | {theirs - truth:+,.0f} "
        f"| {seconds:.2f} | {peer_seconds:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=20000)
    parser.add_argument("--method", choices=PEER_METHODS, default="search")
    parser.add_argument("--program", type=Path, default=Path("build/sepset"))
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    print("| Network | Columns | Rows | BIC, Sepset | bnlearn | Seconds, Sepset | bnlearn |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for network in options.networks:
            print(race(network, Path(folder), options), flush=True)


if __name__ == "__main__":
    main()

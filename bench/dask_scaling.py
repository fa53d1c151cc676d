#!/usr/bin/env python3
"""`ask_cases` and `fit` on local Dask clusters, beside one thread on a pandas DataFrame.

Prints a Markdown table of seconds, each the best of three. The workers have one thread each, and
hold the partitions before the clock starts.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask.dataframe
import numpy as np
import pandas as pd
from distributed import Client, wait

import sepset

MIXTURE = """\
const K = 8
param share : simplex(K)
param centre[K, 3] : real
param spread[K] : covariance(3)
var kind : 0..<K
var x[3] : real
kind ~ share
x ~ MultiNormal(centre[kind], spread[kind])
"""
PASSES = 30


def best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def make_jobs(network: Path, rows: int) -> list[tuple[str, Any, Callable[[Any], object]]]:
    rng = np.random.default_rng(1)
    model, mixture = sepset.load(network, threads=1), sepset.compile(MIXTURE, threads=1)
    names = list(model.variables)
    cases = model.ask(f"sample(count = {rows})").to_frame().reset_index(drop=True)
    gappy = cases.mask(rng.random(cases.shape) < 0.2)
    points = rng.normal(size=(rows, 3)) + rng.normal(0, 3, (8, 3))[rng.integers(8, size=rows)]
    fixed: dict[str, Any] = {"method": "em", "iterations": PASSES, "tolerance": 0, "starts": 1}

    def answer(frame: pd.DataFrame) -> object:
        mean = model.ask_cases(frame, f"marginals({names[1]})").mean()
        return mean.compute() if hasattr(mean, "compute") else mean

    return [
        ("`ask_cases`", cases[names[::3]], answer),
        ("`fit`, whole rows", cases, model.fit),
        (f"`fit`, a fifth blank, {PASSES} passes", gappy, partial(model.fit, **fixed)),
        (
            f"`fit`, 8 Gaussians, {PASSES} passes",
            pd.DataFrame(points, columns=[f"x[{d}]" for d in range(3)]),
            partial(mixture.fit, **fixed),
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs = make_jobs(arguments.network, arguments.rows)
    columns = {"pandas": [best_time(partial(job, frame)) for _, frame, job in jobs]}
    cores = os.cpu_count() or 1
    for workers in (2**k for k in range(cores.bit_length())):
        with Client(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ):
            times = columns[f"{workers} worker" + "s" * (workers > 1)] = []
            for _, frame, job in jobs:
                spread = dask.dataframe.from_pandas(frame, npartitions=2 * cores).persist()
                wait(spread)
                times.append(best_time(partial(job, spread)))
    print(f"| {arguments.rows:,} rows | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for k, (label, _, _) in enumerate(jobs):
        print(f"| {label} | {' | '.join(f'{times[k]:.2f}' for times in columns.values())} |")


if __name__ == "__main__":
    main()

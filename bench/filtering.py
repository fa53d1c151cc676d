#!/usr/bin/env python3
"""filtered(z, on = y) beside marginals(z) and hmmlearn's forward pass, on made-up data.

Prints a Markdown table of CPU milliseconds on one thread, the least of three runs. Sepset's are of
the whole process. The peer's are of its call `score` alone, with scaling in place of logarithms.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM
from threadpoolctl import threadpool_limits

MODEL = """
data seen = array("seen.npy")
data move = array("move.npy")
const T = len(seen)
var z[T] : 0..<len(move)
var y[T] : real
z[0] ~ Uniform()
plate t in 1..<T { z[t] ~ move[z[t - 1]] }
plate t in 0..<T { y[t] ~ Normal(8 * z[t] / len(move), 1) }
observe y = seen
"""
RUNS = 3


def ours(program: Path, model: Path, query: str) -> float:
    command = [str(program), "run", str(model), "--query", query, "--threads", "1"]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"this failed: {command}")
    return usage.ru_utime + usage.ru_stime


def theirs(move: np.ndarray, seen: np.ndarray) -> float:
    states = len(move)
    model = GaussianHMM(states, implementation="scaling")
    model.startprob_ = np.full(states, 1 / states)
    model.transmat_ = move
    model.means_ = 8 * np.arange(states)[:, None] / states
    model.covars_ = np.ones((states, 1))
    before = time.process_time()
    model.score(seen[:, None])
    return time.process_time() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/sepset"))
    program = parser.parse_args().program
    random = np.random.default_rng(1)
    print("| States | Steps | `filtered` | `marginals` | hmmlearn |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        model = Path(name) / "m.sep"
        model.write_text(MODEL)
        for states, steps in [(2, 1_000_000), (8, 1_000_000), (64, 100_000)]:
            move = 0.9 * np.eye(states) + 0.1 * random.dirichlet(np.ones(states), states)
            seen = random.integers(0, 8, steps // 20).repeat(20) + random.normal(size=steps)
            np.save(model.with_name("move.npy"), move)
            np.save(model.with_name("seen.npy"), seen)
            seconds = [
                min(ours(program, model, query) for _ in range(RUNS))
                for query in ("filtered(z, on = y)", "marginals(z)")
            ]
            seconds.append(min(theirs(move, seen) for _ in range(RUNS)))
            times = " | ".join(f"{1e3 * one:,.0f}" for one in seconds)
            print(f"| {states} | {steps:,} | {times} |", flush=True)


if __name__ == "__main__":
    main()

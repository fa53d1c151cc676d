#!/usr/bin/env python3
"""Hidden numbers beside statsmodels, SciPy and JAGS, on made-up data and one thread.

Prints Markdown tables of CPU time. Sepset's and JAGS's are of the whole process, and the Python
peers' of their solving call alone. Each answer is checked against the peer's.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from statsmodels.tsa.statespace.kalman_smoother import (
    SMOOTHER_STATE,
    SMOOTHER_STATE_COV,
    KalmanSmoother,
)
from threadpoolctl import threadpool_limits

RANDOM = np.random.default_rng(1)
DRAWS = 10_000

TREND = """
data seen = array("seen.npy")
const T = len(seen)
var level[T], slope[T], y[T] : real
level[0] ~ Normal(0, 10)
slope[0] ~ Normal(0, 1)
plate t in 1..<T {
  level[t] ~ Normal(level[t - 1] + slope[t - 1], 0.5)
  slope[t] ~ Normal(0.9 * slope[t - 1], 0.2)
}
plate t in 0..<T { y[t] ~ Normal(level[t], 3) }
observe y = seen
query q = summary(level, slope)
"""

FIELD = """
data seen = array("seen.npy")
const G = grid(shape(seen))
var x[G] : real
plate p in G if not missing(seen[p]) { energy (x[p] - seen[p])^2 }
plate (p, q) in edges(G) { energy 8 * (x[p] - x[q])^2 }
query q = map(x)
"""

# The targets, Sepset's model, and JAGS's. Both get the columns x, g and y.
POSTERIORS = {
    "linear, with random intercepts": (
        "b s tau",
        """var a[K], m, b, y[N] : real; var p, pa, s, tau : positive
        m ~ Normal(0, 100); b ~ Normal(0, 100); p ~ Gamma(0.01, 0.01); pa ~ Gamma(0.01, 0.01)
        s := p^-0.5; tau := pa^-0.5
        plate k in 0..<K { a[k] ~ Normal(m, tau) }
        plate i in 0..<N { y[i] ~ Normal(a[d.g[i]] + b * d.x[i], s) }""",
        """m ~ dnorm(0, 1e-4); b ~ dnorm(0, 1e-4); p ~ dgamma(0.01, 0.01); pa ~ dgamma(0.01, 0.01)
        s <- 1 / sqrt(p); tau <- 1 / sqrt(pa)
        for (k in 1:K) { a[k] ~ dnorm(m, pa) }
        for (i in 1:N) { y[i] ~ dnorm(a[g[i] + 1] + b * x[i], p) }""",
    ),
    "logistic, with random intercepts": (
        "m b tau",
        """var a[K], m, b : real; var tau : positive; var y[N] : int
        m ~ Normal(0, 10); b ~ Normal(0, 10); tau ~ Uniform(0, 5)
        plate k in 0..<K { a[k] ~ Normal(m, tau) }
        plate i in 0..<N { y[i] ~ Binomial(1, sigmoid(a[d.g[i]] + b * d.x[i])) }""",
        """m ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); tau ~ dunif(0, 5)
        for (k in 1:K) { a[k] ~ dnorm(m, 1 / tau^2) }
        for (i in 1:N) { logit(p[i]) <- a[g[i] + 1] + b * x[i]; y[i] ~ dbern(p[i]) }""",
    ),
    "a mixture of two": (
        "share high s",
        """var share : probability; var low, high, y[N] : real; var p, s : positive; var z[N] : bool
        share ~ Beta(2, 2); low ~ Normal(0, 0.5); high ~ Normal(3, 0.5); p ~ Gamma(1, 1)
        s := p^-0.5
        plate i in 0..<N { z[i] ~ Bernoulli(share) }
        plate i in 0..<N { y[i] ~ Normal(if z[i] then high else low, s) }""",
        """share ~ dbeta(2, 2); low ~ dnorm(0, 4); high ~ dnorm(3, 4); p ~ dgamma(1, 1)
        s <- 1 / sqrt(p)
        for (i in 1:N) { z[i] ~ dbern(share); y[i] ~ dnorm(z[i] * high + (1 - z[i]) * low, p) }""",
    ),
}


def run(command: list[str], folder: Path) -> float:
    with (folder / "stdout").open("w") as output:
        child = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"this failed: {command}")
    return usage.ru_utime + usage.ru_stime


def ours(program: Path, folder: Path, model: str, *options: str) -> float:
    (folder / "m.sep").write_text(model)
    return run([str(program), "run", "m.sep", "--threads", "1", "--json", *options], folder)


def solved(program: Path, folder: Path, model: str, array: str) -> tuple[float, Any]:
    seconds = min(ours(program, folder, model, "--out", "out") for _ in range(3))
    return seconds, np.load(next((folder / "out").glob(f"*{array}.npy")))


def show(job: str, peer: str, seconds: float, theirs: float, unit: float = 1e3) -> None:
    times = f"{unit * seconds:,.0f} | {peer} | {unit * theirs:,.0f} | {theirs / seconds:.1f}"
    print(f"| {job} | {times} |", flush=True)


def smoother(program: Path, folder: Path, steps: int) -> None:
    seen = np.cumsum(RANDOM.normal(0, 1, steps)) + RANDOM.normal(0, 3, steps)
    np.save(folder / "seen.npy", seen)
    peer = KalmanSmoother(1, 2, smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV)
    peer.bind(seen)
    peer["design"], peer["obs_cov"], peer["selection"] = [[1, 0]], [[9]], np.eye(2)
    peer["transition"], peer["state_cov"] = [[1, 1], [0, 0.9]], np.diag([0.25, 0.04])
    peer.initialize_known(np.zeros(2), np.diag([100.0, 1]))
    before = time.process_time()
    wanted = peer.smooth().smoothed_state[0]
    theirs = time.process_time() - before
    seconds, level = solved(program, folder, TREND, "level")
    np.testing.assert_allclose(level[:, 0], wanted, atol=1e-6)
    show(f"a smoother of 2 states, {steps:,} steps", "statsmodels", seconds, theirs)


def field(program: Path, folder: Path, side: int) -> None:
    row, col = np.indices((side, side))
    seen = np.sin(row / 40) + np.cos(col / 25) + RANDOM.normal(0, 0.3, row.shape)
    seen[side // 3 : side // 2, side // 4 : side // 2] = np.nan
    np.save(folder / "seen.npy", seen)
    step, same = sparse.diags([-1.0, 1.0], [0, 1], shape=(side - 1, side)), sparse.eye(side)
    edges = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)])
    matrix = (sparse.diags(1.0 - np.isnan(seen).ravel()) + 8 * edges.T @ edges).tocsr()
    before = time.process_time()
    wanted = cg(matrix, np.nan_to_num(seen).ravel(), rtol=1e-8)[0]
    theirs = time.process_time() - before
    seconds, x = solved(program, folder, FIELD, "x")
    np.testing.assert_allclose(x.ravel(), wanted, atol=1e-3)
    show(f"a field of {side} x {side} with a hole", "SciPy's CG", seconds, theirs)


def effective_size(draws: np.ndarray) -> float:
    """By Geyer's initial positive sequence."""
    centred = draws - draws.mean()
    power = np.abs(np.fft.rfft(centred, 2 * len(draws))) ** 2
    pairs = (np.fft.irfft(power)[: len(draws)] / (centred @ centred)).reshape(-1, 2).sum(axis=1)
    return len(draws) / max(2 * float(pairs[np.cumprod(pairs > 0) > 0].sum()) - 1, 1)


def jags(folder: Path, model: str, targets: list[str], modules: str) -> tuple[float, np.ndarray]:
    (folder / "m.bug").write_text("model {\n" + model.replace(";", "\n") + "\n}\n")
    script = [modules, 'model in "m.bug"', 'data in "d.R"', "compile", "initialize", "update 1000"]
    script += [*(f"monitor {name}" for name in targets), f"update {DRAWS}", "coda *", ""]
    (folder / "run.cmd").write_text("\n".join(script))
    seconds = run(["jags", "run.cmd"], folder)
    draws = np.loadtxt(folder / "CODAchain1.txt")[:, 1].reshape(-1, DRAWS)
    return seconds / min(map(effective_size, draws)), draws


def posterior(program: Path, folder: Path, name: str, rows: int) -> None:
    listed, model, their_model = POSTERIORS[name]
    targets, groups = listed.split(), rows // 10
    x, g = RANDOM.normal(size=rows), np.arange(rows) % groups
    score = RANDOM.normal(0.5, 1, groups)[g] + 0.7 * x
    y: np.ndarray = score + RANDOM.normal(size=rows)
    if name.startswith("logistic"):
        y = 1.0 * (score > RANDOM.logistic(size=rows))
    elif "mixture" in name:
        y = x + 3 * (RANDOM.random(rows) < 0.3)
    np.savetxt(folder / "d.csv", np.c_[x, g, y], "%.10g", ",", header="x,g,y", comments="")
    columns: dict[str, Any] = {"x": x, "g": g, "y": y, "N": [rows], "K": [groups]}
    lines = (f"{key} <- c({', '.join(map(str, values))})\n" for key, values in columns.items())
    (folder / "d.R").write_text("".join(lines))
    theirs, wanted = min(
        (jags(folder, their_model, targets, modules) for modules in ("", "load glm")),
        key=lambda result: result[0],
    )
    head = f'data d = records("d.csv")\nconst N = {rows}\nconst K = {groups}\n'
    engine = f"gibbs(chains = 1, burn_in = 1000, sweeps = {DRAWS})"
    query = f"query q = sample({', '.join(targets)}, count = {DRAWS}) using {engine}"
    seconds = ours(program, folder, f"{head}{model}\nobserve y = d.y\n{query}\n")
    samples = json.loads((folder / "stdout").read_text())["queries"]["q"]["samples"]
    draws = np.array([[draw[target] for draw in samples] for target in targets])
    np.testing.assert_array_less(abs(draws.mean(1) - wanted.mean(1)), 0.5 * wanted.std(1))
    show(f"{name}, {rows:,} rows", "JAGS", seconds / min(map(effective_size, draws)), theirs, 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/sepset"))
    program = parser.parse_args().program.resolve()
    rule = "\n|---|--:|---|--:|--:|"
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        folder = Path(name)
        print("| Exact | Sepset, ms | Peer | Its ms | Ratio |" + rule)
        for steps in (100_000, 1_000_000):
            smoother(program, folder, steps)
        for side in (300, 1000):
            field(program, folder, side)
        print("\n| An effective draw | Sepset, µs | Peer | Its µs | Ratio |" + rule)
        for model in POSTERIORS:
            for rows in (200, 2000):
                posterior(program, folder, model, rows)


if __name__ == "__main__":
    main()

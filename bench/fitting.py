#!/usr/bin/env python3
"""sepset fit beside hmmlearn, scikit-learn, pyAgrum, CRFsuite and statsmodels, on made-up data.

Prints a Markdown table of CPU milliseconds on one thread. A pass costs the difference between a
long and a short run, by their difference in passes. A whole fit is Sepset's whole process, with
reading and standard errors, against the peer's call alone.
"""

import argparse
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyagrum
import pycrfsuite
from hmmlearn.hmm import GaussianHMM
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from statsmodels.discrete.discrete_model import Logit
from threadpoolctl import threadpool_limits

HMM = """
data seen = array("a.npy")
const T = len(seen)
param first : simplex(8)
param move[8] : simplex(8)
param level[8] : real
param noise[8] : positive
var z[T] : 0..7
var y[T] : real
z[0] ~ first
plate t in 1..<T { z[t] ~ move[z[t - 1]] }
plate t in 0..<T { y[t] ~ Normal(level[z[t]], noise[z[t]]) }
observe y = seen
"""
MIXTURE = """
data seen = array("a.npy")
const N = len(seen)
const D = shape(seen)[1]
param share : simplex(6)
param centre[6, D] : real
param spread[6] : covariance(D)
var z[N] : 0..5
var y[N, D] : real
plate n in 0..<N { z[n] ~ share; y[n] ~ MultiNormal(centre[z[n]], spread[z[n]]) }
observe y = seen
"""
CRF = """
data tokens = array("a.npy")
const T = len(tokens)
param suits[3000, 10], follows[10, 10] : real
plate f in 0..<3000, k in 0..9 { suits[f, k] ~ Normal(0, 1) }
plate j in 0..9, k in 0..9 { follows[j, k] ~ Normal(0, 1) }
var tag[T] : 0..9
plate t in 0..<T { observe tag[t] = tokens[t, 0] }
plate t in 0..<T { energy -sum(suits[tokens[t, j], tag[t]] for j in 1..3) }
plate t in 0..<T if t % 25 > 0 { energy -follows[tag[t - 1], tag[t]] }
"""
LOGISTIC = """
data rows = array("a.npy")
const N = len(rows)
param w[30] : real
var y[N] : bool
plate n in 0..<N {
  y[n] ~ Bernoulli(sigmoid(sum(w[j] * rows[n, j] for j in 0..<30)))
  observe y[n] = rows[n, 30]
}
"""

Row = tuple[str, str, float, float]  # the job, the peer, and the seconds of Sepset and of the peer


def seconds_of(job: Callable[[], object]) -> float:
    before = time.process_time()
    job()
    return time.process_time() - before


def each_pass(seconds: Callable[[int], float], passes: int) -> float:
    short, long = (min(seconds(count) for _ in range(2)) for count in (2, 2 + passes))
    return (long - short) / passes


class Race:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.random = np.random.default_rng(1)

    def write(self, model: str, data: np.ndarray) -> Path:
        np.save(self.folder / "a.npy", data)
        (self.folder / "m.sep").write_text(model)
        return self.folder / "m.sep"

    def whole(self, *words: object) -> float:
        command = [str(self.program), "fit", *map(str, words), "--threads", "1"]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            raise SystemExit(f"this failed: {command}")
        return usage.ru_utime + usage.ru_stime

    def one_pass(self, *words: object) -> float:
        fixed = (*words, "--method", "em", "--starts", 1, "--tolerance", 0, "--iterations")
        return each_pass(partial(self.whole, *fixed), 60)

    def hmm(self, steps: int) -> Row:
        series = self.random.integers(0, 8, steps // 20).repeat(20) + self.random.normal(size=steps)

        def peer(passes: int) -> float:
            model = GaussianHMM(8, n_iter=passes, tol=-np.inf, implementation="scaling")
            model.random_state = 1
            return seconds_of(lambda: model.fit(series[:, None]))

        ours = self.one_pass(self.write(HMM, series))
        return f"HMM, 8 states, {steps:,} steps: a pass", "hmmlearn", ours, each_pass(peer, 10)

    def mixture(self, count: int, width: int) -> Row:
        centres = self.random.normal(0, 3 / np.sqrt(width), (6, width))
        points = self.random.normal(centres[self.random.integers(0, 6, count)])

        def peer(passes: int) -> float:
            model = GaussianMixture(6, max_iter=passes, tol=0, init_params="random", random_state=1)
            return seconds_of(lambda: model.fit(points))

        job = f"6 Gaussians, {count:,} points of {width} dimensions: a pass"
        return job, "scikit-learn", self.one_pass(self.write(MIXTURE, points)), each_pass(peer, 10)

    def blanks(self, network: Path, rows: int) -> Row:
        net = pyagrum.loadBN(str(network))
        cases = pyagrum.generateSample(net, rows, with_labels=True)[0]
        path = self.folder / "cases.csv"
        cases.mask(self.random.random(cases.shape) < 0.2).to_csv(path, index=False, na_rep="?")

        def peer(passes: int) -> float:
            learner = pyagrum.BNLearner(str(path), net, ["?"])
            learner.setNumberOfThreads(1)
            learner.useSmoothingPrior(1)
            learner.useEM(1e-12)
            learner.EMsetMaxIter(passes)
            return seconds_of(lambda: learner.learnParameters(net.dag()))

        ours = self.one_pass(network, "--cases", path, "--pseudocount", 1)
        job = f"{network.stem}, {rows:,} rows, a fifth blank: a pass"
        return job, "pyAgrum", ours, each_pass(peer, 1)

    def crf(self, tokens: int) -> Row:
        tags = self.random.choice(10, tokens, p=np.arange(10, 0, -1) / 55).cumsum() % 10
        own = 100 * tags + self.random.zipf(1.5, (3, tokens)) % 100
        stray = self.random.integers(0, 1000, own.shape)
        words = np.where(self.random.random(own.shape) < 0.5, own, stray).T + [0, 1000, 2000]
        options = {"c2": 0.5, "feature.possible_states": 1, "feature.possible_transitions": 1}
        trainer = pycrfsuite.Trainer(params=options, verbose=False)
        for part in np.split(np.arange(tokens), tokens // 25):
            trainer.append(words[part].astype(str).tolist(), tags[part].astype(str).tolist())
        theirs = seconds_of(lambda: trainer.train(str(self.folder / "crf")))
        ours = self.whole(self.write(CRF, np.column_stack([tags, words])))
        return f"chain CRF, 30,100 weights, {tokens:,} tokens: whole", "CRFsuite", ours, theirs

    def logistic(self, rows: int) -> Iterator[Row]:
        x = self.random.normal(size=(rows, 30))
        y = x @ self.random.normal(0, 0.3, 30) > self.random.logistic(size=rows)
        job = f"logistic regression, 30 columns, {rows:,} rows: whole"
        ours = self.whole(self.write(LOGISTIC, np.column_stack([x, y])))
        yield job, "statsmodels", ours, seconds_of(lambda: Logit(y, x).fit(disp=False).bse)
        model = LogisticRegression(C=np.inf, tol=1e-8, fit_intercept=False)
        yield job, "scikit-learn, no errors", ours, seconds_of(lambda: model.fit(x, y))

    def all(self, network: Path | None) -> Iterator[Row]:
        yield from map(self.hmm, (100_000, 1_000_000))
        yield from map(self.mixture, (100_000, 1_000_000, 20_000), (3, 3, 20))
        if network:
            yield self.blanks(network, 1000)
        yield from map(self.crf, (50_000, 500_000))
        yield from self.logistic(200_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", type=Path, help="a BIF file, for EM on rows with blanks")
    parser.add_argument("--program", type=Path, default=Path("build/sepset"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    pyagrum.setNumberOfThreads(1)
    print("| Job | Peer | Sepset, ms | Peer, ms | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for job, peer, ours, theirs in Race(options.program, Path(folder)).all(options.network):
            times = f"{1e3 * ours:,.1f} | {1e3 * theirs:,.0f} | {theirs / ours:,.1f}"
            print(f"| {job} | {peer} | {times} |", flush=True)


if __name__ == "__main__":
    main()

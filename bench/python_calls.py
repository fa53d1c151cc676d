#!/usr/bin/env python3
"""The Python package beside pyAgrum and beside the command, on one Bayesian network.

Prints two Markdown tables. Each time is the best of several rounds. The cases are drawn from the
network. Needs pandas, and pyAgrum for the first table.
"""

import argparse
import gzip
import pickle
import random
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import numpy as np
import pandas as pd

import sepset

ROUNDS = 5
ASKS = 300


def best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def repeated_asks(network: Path, model: sepset.Model, cases: pd.DataFrame) -> None:
    import pyagrum

    rng, names = random.Random(1), list(model.variables)
    target = names[len(names) // 2]
    others = [name for name in names if name != target]
    rows = cases[:ASKS].to_dict("records")
    evidence = [{name: str(row[name]) for name in rng.sample(others, 5)} for row in rows]
    graph = pyagrum.loadBN(str(network))

    def theirs(kind: str, targets: list[str]) -> list[Any]:
        engine = getattr(pyagrum, kind)(graph)
        engine.setNumberOfThreads(1)
        if len(targets) == 1:
            engine.addTarget(targets[0])
        found = []
        for one in evidence:
            engine.setEvidence(one)
            engine.makeInference()
            found.append([engine.posterior(name).toarray() for name in targets if name not in one])
        return found

    def ours(query: str) -> list[Any]:
        return [[posterior for _, posterior in model.ask(query, one).items()] for one in evidence]

    print("| Posteriors | pyAgrum, µs | `ask`, µs | Ratio |\n|---|---|---|---|")
    for label, query, targets in [
        ("one", f"marginals({target})", [target]),
        ("all", "marginals()", names),
    ]:
        for got, wanted in zip(ours(query), theirs("LazyPropagation", targets), strict=True):
            np.testing.assert_allclose(np.concatenate(got), np.concatenate(wanted), atol=1e-4)
        kinds = ("LazyPropagation", "ShaferShenoyInference")
        peer = min(best_time(partial(theirs, kind, targets)) for kind in kinds) / ASKS
        own = best_time(partial(ours, query)) / ASKS
        print(f"| {label} | {peer * 1e6:.0f} | {own * 1e6:.1f} | {peer / own:.0f} |")


def beside_the_command(
    program: Path, network: Path, model: sepset.Model, cases: pd.DataFrame
) -> None:
    names = list(model.variables)
    whole, part = network.with_name("whole.csv"), network.with_name("part.csv")
    partial_cases = cases[names[::3]]
    cases.to_csv(whole, index=False)
    partial_cases.to_csv(part, index=False)
    texts = partial_cases.astype(object)
    a, b = names[1], names[-2]
    query = f"marginals({a})"
    answering = ["run", network, "--cases", part, "--query", query, "--format", "csv"]
    out = network.with_name("out.xmlbif")
    calls: list[tuple[str, Callable[[], object], list[Any]]] = [
        ("load", lambda: sepset.load(network), ["indep", network, a, b]),
        ("ask_cases, categories", lambda: model.ask_cases(partial_cases, query), answering),
        ("ask_cases, texts", lambda: model.ask_cases(texts, query), answering),
        ("fit", lambda: model.fit(cases), ["fit", network, "--cases", whole]),
        ("learn", lambda: sepset.learn(cases), ["learn", whole, "-o", out]),
        (
            "effect",
            lambda: model.effect(a, b, cases=cases),
            ["effect", network, a, b, "--cases", whole],
        ),
        (
            "independencies",
            lambda: model.independencies(cases),
            ["indep", network, "--list", "--cases", whole],
        ),
        ("separated", lambda: model.separated(a, b), ["indep", network, a, b]),
        ("save", lambda: model.save(out), ["convert", network, out]),
        ("pickle and unpickle", lambda: pickle.loads(pickle.dumps(model)), []),
    ]
    print(f"\n| Call, {len(cases):,} cases | Python, ms | Command, ms |\n|---|---|---|")
    for label, call, arguments in calls:
        run = partial(
            subprocess.run, [program, *arguments], stdout=DEVNULL, stderr=DEVNULL, check=True
        )
        command = f"{best_time(run) * 1e3:.3g}" if arguments else ""
        print(f"| {label} | {best_time(call) * 1e3:.3g} | {command} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path, help="a .bif or .bif.gz file")
    parser.add_argument("--program", type=Path, default=Path("build/sepset"))
    parser.add_argument("--cases", type=int, default=100_000, help="0 for the first table alone")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sepset.SepsetWarning)
    with tempfile.TemporaryDirectory() as folder:
        network, text = Path(folder, "network.bif"), arguments.network.read_bytes()
        network.write_bytes(gzip.decompress(text) if arguments.network.suffix == ".gz" else text)
        model = sepset.load(network)
        cases = model.ask(f"sample(count = {max(arguments.cases, ASKS)})").to_frame()
        repeated_asks(network, model, cases)
        if arguments.cases:
            beside_the_command(arguments.program, network, model, cases)


if __name__ == "__main__":
    main()

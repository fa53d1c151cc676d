#!/usr/bin/env python3
"""Volumes, parts, higher-order terms and dense fields, each at a usual size and at ten times that.

Prints Markdown tables. Times are CPU seconds of the whole process, on one thread. The dense field's
error is the mean total variation from mean field on the whole kernel matrix. Needs scikit-image.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from skimage import data, transform

Array = NDArray[np.float64]

SITES = 'data cost = array("cost.npy")\nconst G = grid(shape(cost[0]))\n'
FIELD = (
    SITES
    + """const K = len(cost)
var x[G] : 0..<K
plate p in G { energy cost[x[p], p] }
"""
)
POTTS = FIELD + "plate (p, q) in edges(G) { energy 0.3 * (x[p] != x[q]) }\n"
PARTS = (
    SITES
    + """var at[len(cost)] : G
fn stretch(p, q) = (p.row - q.row - 9)^2 + (p.col - q.col + 5)^2
plate i in 0..<len(cost) { energy 4 * cost[i, at[i]] }
plate i in 1..<len(cost) { energy 0.1 * stretch(at[i], at[floor((i - 1) / 2)]) }
"""
)
PATCHES = (
    POTTS
    + """plate r in 0..<floor(shape(G)[0] / 6), c in 0..<floor(shape(G)[1] / 6) {
  energy 5 * any(x[6 * r + i, 6 * c + j] != x[6 * r, 6 * c] for i in 0..<6, j in 0..<6)
}
"""
)
LABELS = POTTS + "plate l in 0..<K { energy len(G) / 100 * any(x[p] == l for p in G) }\n"
ROOF = FIELD + "plate (p, q) in edges(G) { energy 0.5 * cost[0, p] * (x[p] != x[q]) }\n"
DENSE = (
    FIELD
    + """data photo = array("photo.npy")
const reach = 1
const alike = 1
const w = 1
fn apart(p, q) = (p.row - q.row)^2 + (p.col - q.col)^2
fn unlike(p, q) = sum((photo[p][c] - photo[q][c])^2 for c in 0..2)
plate (p, q) in pairs(G) {
  energy (x[p] != x[q]) * (w * exp(-(apart(p, q) / reach^2 + unlike(p, q) / alike^2) / 2)
                           + 0.04 * exp(-apart(p, q) / 18))
}
"""
)
ROUNDS = 10
# Name, model, query, labels or parts, and the two shapes.
JOBS = [
    ("a volume, 6 neighbours", POTTS, "map(x)", 2, (118, 118, 118), (256, 256, 256)),
    ("6 parts, `map`", PARTS, "map(at)", 6, (150, 200), (480, 640)),
    ("6 parts, marginals", PARTS, "mpm(at)", 6, (150, 200), (480, 640)),
    ("Pⁿ Potts on 6 x 6, binary", PATCHES, "map(x)", 2, (150, 200), (480, 640)),
    ("Pⁿ Potts on 6 x 6, 4 labels", PATCHES, "map(x)", 4, (96, 120), (300, 384)),
    ("label costs, 8 labels", LABELS, "map(x)", 8, (96, 120), (300, 384)),
    ("binary, not submodular", ROOF, "map(x)", 2, (150, 200), (480, 640)),
]


def costs(labels: int, shape: tuple[int, ...]) -> Array:
    """Noise, and in each of some regions one label that is cheaper."""
    random = np.random.default_rng(0)
    scene = sum(np.sin(axis / (9 + 4 * k)) for k, axis in enumerate(np.indices(shape)))
    truth = np.floor(2 + scene) % labels
    return np.stack([random.normal(size=shape) - (truth == k) for k in range(labels)])


def run(program: Path, folder: Path, model: str, *more: str) -> tuple[dict[str, str], float, float]:
    """The answer's summary, the seconds and the megabytes."""
    (folder / "m.sep").write_text(model)
    command = [str(program), "run", str(folder / "m.sep"), "--out", str(folder), "--threads=1"]
    with subprocess.Popen([*command, "--json", "--stats", *more], stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        text = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"this failed: {command}")
    result = json.loads(text)
    seconds = usage.ru_utime + usage.ru_stime
    return result["queries"]["q"], seconds, result["stats"]["peak_bytes"] / 1e6


def whole_commands(program: Path, folder: Path) -> Iterator[str]:
    yield "| Model | Sites | Engine | Seconds | MB |\n|---|--:|---|--:|--:|"
    for name, model, query, labels, *shapes in JOBS:
        for shape in shapes:
            np.save(folder / "cost.npy", costs(labels, shape))
            answer, seconds, megabytes = run(program, folder, model + "query q = " + query)
            engine = answer["engine"] + (", exact" if answer["exact"] else "")
            size = " x ".join(map(str, shape))
            yield f"| {name} | {size} | {engine} | {seconds:.2f} | {megabytes:,.0f} |"


def by_matrix(cost: Array, photo: Array, reach: float, alike: float, weight: float) -> Array:
    def kernel(features: Array) -> Array:
        squares = (features**2).sum(1)
        return np.asarray(np.exp(features @ features.T - squares[:, None] / 2 - squares / 2))

    places = np.indices(photo.shape[:2]).reshape(2, -1).T
    matrix = weight * kernel(np.hstack([places / reach, photo.reshape(-1, 3) / alike]))
    matrix += 0.04 * kernel(places / 3)
    np.fill_diagonal(matrix, 0)
    own = cost.reshape(len(cost), -1)
    beliefs = np.zeros_like(own)
    for _ in range(ROUNDS):
        energies = own - beliefs @ matrix
        beliefs = np.exp(energies.min(0) - energies)
        beliefs /= beliefs.sum(0)
    return beliefs


def dense_fields(program: Path, folder: Path) -> Iterator[str]:
    yield "\n| Photograph | σ in pixels, in colour | Seconds | MB | The whole matrix, s | Error |"
    yield "|---|---|--:|--:|--:|--:|"
    query = f"query q = marginals(x) using mean_field(tolerance = 0, iterations = {ROUNDS})"
    for shape in ((80, 106), (240, 320), (768, 1024)):
        photo = np.round(transform.resize(data.coffee(), shape, preserve_range=True))
        cost = costs(21, shape)
        np.save(folder / "photo.npy", photo.astype(np.uint8))
        np.save(folder / "cost.npy", cost)
        for reach, alike, weight in ((10, 15, 0.03), (60, 10, 0.005)):
            values = [f"--set=reach={reach}", f"--set=alike={alike}", f"--set=w={weight}"]
            _, seconds, megabytes = run(program, folder, DENSE + query, *values)
            ours = np.load(folder / "q.x.npy").reshape(-1, len(cost)).T
            beside = " | "
            if ours.shape[1] < 10_000:
                before = time.process_time()
                error = abs(ours - by_matrix(cost, photo, reach, alike, weight)).sum(0).mean() / 2
                beside = f"{time.process_time() - before:.1f} | {error:.2%}"
            size = f"{shape[0]} x {shape[1]}"
            yield f"| {size} | {reach}, {alike} | {seconds:.2f} | {megabytes:,.0f} | {beside} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/sepset"))
    parser.add_argument("--only", choices=["commands", "dense"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for part, table in (("commands", whole_commands), ("dense", dense_fields)):
            for line in table(options.program, Path(name)) if options.only in (None, part) else []:
                print(line, flush=True)


if __name__ == "__main__":
    main()

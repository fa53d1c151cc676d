"""Whole commands, as a user runs them: large images, many cases, sweeps, stereo pairs.

Prints Markdown tables. Times are wall-clock, the best of three fresh processes.
"""

import argparse
import json
import math
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
RUNS = 3
CASES = 200_000
IMAGE_QUERIES = {
    "`bp`, 40 iterations": "mpm(clean) using bp(tolerance = 0, iterations = 40)",
    "`gibbs`, 200 sweeps": "mpm(clean) using gibbs(sweeps = 200, burn_in = 0, chains = 1)",
    "`graph_cut`": "map(clean) using graph_cut",
}
STEREO = """
data left = image("left.png"); data right = image("right.png"); const labels = 16
const G = grid(shape(left))
var d[G] : 0..<labels
plate p in G { energy min(abs(left[p] - right[p.row, max(p.col - d[p], 0)]), 20) }
plate (p, q) in edges(G) { energy 10 * min(abs(d[p] - d[q]), 2) }
query q = map(d)
"""


def run(sepset: Path, *arguments: object) -> tuple[float, bytes]:
    def once() -> tuple[float, bytes]:
        start = time.perf_counter()
        output = subprocess.check_output([sepset, "run", *map(str, arguments)])
        return time.perf_counter() - start, output

    return min(once() for _ in range(RUNS))


def run_json(sepset: Path, *arguments: object) -> tuple[float, Any]:
    seconds, output = run(sepset, *arguments, "--json", "--stats")
    return seconds, json.loads(output)


def write_noisy_blobs(path: Path, side: int) -> None:
    """A binary picture with one pixel in five flipped."""
    chance = random.Random(0).random
    across = [math.cos(col / 31) for col in range(side)]
    with path.open("wb") as file:
        file.write(f"P5 {side} {side} 255\n".encode())
        for row in range(side):
            down = math.sin(row / 23)
            file.write(bytes(255 * ((down * x > 0.2) != (chance() < 0.2)) for x in across))


def images(sepset: Path, folder: Path) -> None:
    print("| Engine | Side | Compile, s | Command, s | ns per pixel | Bytes per pixel |")
    print("|---|--:|--:|--:|--:|--:|")
    for side in (1024, 4096):
        write_noisy_blobs(folder / "noisy.pgm", side)
        model = (ROOT / "models/images/denoise.sep", "--data", f"noisy={folder}/noisy.pgm")
        for name, query in IMAGE_QUERIES.items():
            seconds, got = run_json(sepset, *model, "--query", query, "--out", folder)
            stats = got["stats"]
            print(
                f"| {name} | {side} | {stats['compile_seconds']:.3f} | {seconds:.2f} "
                f"| {seconds * 1e9 / side**2:.0f} | {stats['peak_bytes'] / side**2:.0f} |"
            )


def cases(sepset: Path, folder: Path, network: str, target: str) -> None:
    """Rows are draws from the network itself, with half of the cells blank."""
    samples = run_json(sepset, network, "--query", "q = sample(count = 1000)")[1]
    draws = samples["queries"]["q"]["samples"]
    names = [name for name in draws[0] if name != target]
    chance = random.Random(0).random
    with (folder / "cases.csv").open("w") as file:
        print(*names, sep=",", file=file)
        for row in range(CASES):
            draw = draws[row % len(draws)]
            print(*(draw[name] if chance() < 0.5 else "" for name in names), sep=",", file=file)
    command = (network, "--cases", folder / "cases.csv", "--query", f"marginals(`{target}`)")
    print("\n| Threads | Rows per second |\n|--:|--:|")
    for threads in (1, 2):
        print(f"| {threads} | {CASES / run(sepset, *command, '--threads', threads)[0]:,.0f} |")


def sweeps(sepset: Path) -> None:
    """Beside a loop that starts a process for each value."""
    print("\n| Model | Runs | A process each, s | One thread, s | Two threads, s |")
    print("|---|--:|--:|--:|--:|")
    for model, name, count in [("redundancy", "wear", 1000), ("images/ising", "J", 40)]:
        path = ROOT / f"models/{model}.sep"
        values = [k / count / 5 for k in range(count)]
        loop = sum(run(sepset, path, "--set", f"{name}={x}", "--json")[0] for x in values)
        one, two = (
            run(sepset, path, "--sweep", f"{name}={values}", "--threads", t)[0] for t in (1, 2)
        )
        print(f"| {model} | {count} | {loop:.2f} | {one:.2f} | {two:.2f} |")


def stereo(sepset: Path, folder: Path, pairs: list[list[str]]) -> None:
    (folder / "stereo.sep").write_text(STEREO)
    print("\n| Pair | Labels | Compile, s | Command, s | Peak, MB | Energy | Above its bound |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for left, right, labels in pairs:
        data = ("--data", f"left={left}", "--data", f"right={right}", "--set", f"labels={labels}")
        seconds, got = run_json(sepset, folder / "stereo.sep", *data, "--out", folder)
        stats, answer = got["stats"], got["queries"]["q"]
        print(
            f"| {Path(left).stem} | {labels} | {stats['compile_seconds']:.3f} | {seconds:.2f} "
            f"| {stats['peak_bytes'] / 1e6:.0f} | {answer['energy']:,.0f} "
            f"| {answer['energy'] / answer['lower_bound'] - 1:.3%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sepset", type=Path, default=ROOT / "build/sepset")
    parser.add_argument("--images", action="store_true", help="denoise 1024 and 4096 squares")
    parser.add_argument("--cases", nargs=2, metavar=("NETWORK", "TARGET"))
    parser.add_argument("--sweeps", action="store_true", help="--sweep beside a loop")
    parser.add_argument("--stereo", nargs=3, action="append", metavar=("LEFT", "RIGHT", "LABELS"))
    options = parser.parse_args()
    if not (options.images or options.cases or options.sweeps or options.stereo):
        parser.error("name a benchmark")
    with tempfile.TemporaryDirectory() as scratch:
        if options.images:
            images(options.sepset, Path(scratch))
        if options.cases:
            cases(options.sepset, Path(scratch), *options.cases)
        if options.sweeps:
            sweeps(options.sepset)
        if options.stereo:
            stereo(options.sepset, Path(scratch), options.stereo)


if __name__ == "__main__":
    main()

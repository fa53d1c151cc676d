#!/usr/bin/env python3
"""The best state of models that are too wide for elimination, beside toulbar2.

Reads each NAME.uai or NAME.uai.gz of a folder, with the evidence in NAME.evid if there is one, and
prints a Markdown table of log10 weights. Sepset runs with its defaults. toulbar2 runs twice, by
branch and bound and by neighbourhood search, and the better result counts. All use one thread, and
times are CPU seconds of the whole process. Fails if a weight is above the other program's proof.
"""

import argparse
import gzip
import json
import math
import re
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PEER_METHODS = (["-A"], ["-A", "-vns"])
ROUNDING = 0.002  # toulbar2 prints energies to three decimals


@dataclass
class Run:
    weight: float  # log10
    proven: bool
    seconds: float

    def cells(self) -> list[str]:
        weight = f"{self.weight:.2f}" if math.isfinite(self.weight) else "none"
        return [weight, "yes" if self.proven else "", f"{self.seconds:.2f}"]


def timed(command: list[str], folder: Path) -> tuple[str, float]:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=folder)
    if not done.stdout:
        sys.exit(f"{command[0]}: {done.stderr.strip()}")
    return done.stdout, used() - before


def run_sepset(program: Path, model: Path, evidence: Path) -> Run:
    command = [str(program), "run", str(model), "--evidence", str(evidence), "--json"]
    output, seconds = timed([*command, "--threads", "1", "--query", "map()"], model.parent)
    answer = json.loads(output)["queries"]["map"]
    return Run(-answer.get("energy", math.inf) / math.log(10), answer.get("exact", False), seconds)


def run_peer(model: Path, evidence: Path, limit: int) -> Run:
    runs = []
    for method in PEER_METHODS:
        command = ["toulbar2", str(model), str(evidence), *method, f"-timer={limit}"]
        output, seconds = timed(command, model.parent)
        energies = re.findall(r"^(?:New solution|Optimum):.* energy: (\S+)", output, re.MULTILINE)
        least = min(map(float, energies), default=math.inf)
        runs.append(Run(-least / math.log(10), "\nOptimum:" in output, seconds))
    return max(runs, key=lambda run: (run.proven, run.weight, -run.seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sepset", type=Path, default=Path("build/sepset"))
    parser.add_argument("--seconds", type=int, default=20, help="for each run of toulbar2")
    arguments = parser.parse_args()

    print("| Instance | Sepset | Proven | Seconds | toulbar2 | Proven | Seconds |")
    print("|---|--:|---|--:|--:|---|--:|")
    for path in sorted([*arguments.folder.glob("*.uai"), *arguments.folder.glob("*.uai.gz")]):
        name = path.name.removesuffix(".gz").removesuffix(".uai")
        given = path.with_name(f"{name}.evid")
        with tempfile.TemporaryDirectory() as scratch:
            model, evidence = Path(scratch, "model.uai"), Path(scratch, "model.uai.evid")
            text = path.read_bytes()
            model.write_bytes(gzip.decompress(text) if path.suffix == ".gz" else text)
            evidence.write_text(given.read_text() if given.exists() else "0\n")
            ours = run_sepset(arguments.sepset.resolve(), model, evidence)
            theirs = run_peer(model, evidence, arguments.seconds)
        print("| " + " | ".join([name, *ours.cells(), *theirs.cells()]) + " |", flush=True)
        for one, other in ((ours, theirs), (theirs, ours)):
            if one.proven and other.weight > one.weight + ROUNDING:
                sys.exit(f"{name}: {other.weight} beats the proven {one.weight}")


if __name__ == "__main__":
    main()

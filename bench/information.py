#!/usr/bin/env python3
"""What each variable of a network tells about one of them, beside pyAgrum's InformationTheory.

Takes files as networks.py reads them, and prints a Markdown table. Times are on one thread, and
leave out reading the files. Fails if the two differ.
"""

import argparse
import gzip
import importlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from networks import LARGEST_DIFFERENCE, evidence_of, name_of, print_row


def compare(program: Path, network: Path, scratch: Path) -> None:
    pyagrum = importlib.import_module("pyagrum")
    pyagrum.setNumberOfThreads(1)
    text = network.read_bytes()
    plain = scratch / "network.bif"
    plain.write_bytes(gzip.decompress(text) if network.suffix == ".gz" else text)
    net = pyagrum.loadBN(str(plain))
    seen = json.loads(evidence_of(network).read_text())
    names = [net.variable(node).name() for node in net.topologicalOrder()]
    hidden = [name for name in names if name not in seen]
    about = hidden.pop(len(hidden) // 3)

    command = [str(program), "run", str(plain), "--evidence", str(evidence_of(network))]
    command += ["--query", f"information(about = `{about}`)", "--json", "--stats", "--threads", "1"]
    output = json.loads(subprocess.check_output(command))
    ours = output["stats"]["compile_seconds"] + output["stats"]["inference_seconds"]

    start = time.perf_counter()
    for name in hidden:
        engine = pyagrum.LazyPropagation(net)
        engine.setEvidence(seen)
        bits = pyagrum.InformationTheory(engine, name, about).mutualInformationXY()
        if abs(bits - output["queries"]["information"]["information"][name]) > LARGEST_DIFFERENCE:
            sys.exit(f"{network}: the information in {name} differs")
    theirs = time.perf_counter() - start
    times = [f"{ours * 1e3:.2f}", f"{theirs * 1e3:,.0f}", f"{theirs / ours:.0f}"]
    print_row([name_of(network), str(len(hidden)), *times])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", type=Path, nargs="+")
    parser.add_argument("--sepset", type=Path, default=Path("build/sepset"))
    args = parser.parse_args()
    print("| Network | Targets | Sepset, ms | pyAgrum, ms | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for network in args.networks:
            compare(args.sepset, network, Path(scratch))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""How long `sepset lsp` takes to answer, each time just after a keystroke.

Prints a Markdown table of the median and the worst milliseconds, JSON and pipes included.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/command"))
from editor import Editor

KEYSTROKES = 20
PICTURE = """\
data photo = image("photo.pgm")
const G = grid(shape(photo)[0], shape(photo)[1])
var v0[G] : 0..15
plate p in G { energy abs(16 * v0[p] - photo[p]) }
plate (p, q) in edges(G) { energy min(abs(v0[p] - v0[q]), 3) }
"""


def network(lines: int) -> str:
    text = "var v0, v1 : {low, high}\nv0 ~ Uniform()\nv1 ~ Uniform()\n"
    for k in range(2, lines // 6 + 2):
        text += f"var v{k} : {{low, high}}\nv{k} ~ table(v{k - 1}, v{k // 2 - 1}) {{\n"
        text += "  low, low: [0.9, 0.1]\n  low, high: [0.5, 0.5]\n"
        text += "  high, _: Bernoulli(0.8, on = high)\n}\n"
    return text


def measure(editor: Editor, name: str, text: str, method: str) -> str:
    times = []
    for k in range(KEYSTROKES):
        start = time.perf_counter()
        editor.type(name, f"{text}query q{k} = marginals(v0)\n")
        if method == "diagnostics":
            assert editor.diagnostics(name) == []
        else:
            assert editor.ask(method, name, "marginals(v", newName="first") is not None
        times.append(1e3 * (time.perf_counter() - start))
        time.sleep(0.1)
    return f"{statistics.median(times):.0f}, {max(times):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/sepset"))
    program = parser.parse_args().program
    models = {
        "1,000 lines": network(1000),
        "10,000 lines": network(10_000),
        "4 megapixels": PICTURE,
    }
    methods = "diagnostics hover definition references rename completion documentSymbol formatting"
    print(f"| Request | {' | '.join(models)} |\n|{'---|' * (len(models) + 1)}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "photo.pgm").write_bytes(b"P5 2000 2000 255\n" + bytes(2000 * 2000))
        editor = Editor(program, Path(folder))
        for method in methods.split():
            cells = [measure(editor, f"{name}.sep", text, method) for name, text in models.items()]
            print(f"| {method} | {' | '.join(cells)} |")
        editor.close()


if __name__ == "__main__":
    main()

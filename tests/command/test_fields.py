"""Fields on grids, which a multigrid solves, against the same models on a list of variables."""

import random
import unittest
from typing import Any

from harness import CommandTest

ROWS, COLS = 101, 104
DATA = "plate p in G if seen[p] > 60 { energy (seen[p] - X(p))^2 }\n"
SPRINGS = "plate (p, q) in edges(G) { energy 5 * (X(p) - X(q))^2 }\n"


class Fields(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        draw = random.Random(1)
        pixels = bytes(
            0 if abs(row - 50) + abs(col - 40) < 25 else draw.randrange(256)
            for row in range(ROWS)
            for col in range(COLS)
        )
        (self.folder / "seen.pgm").write_bytes(f"P5 {COLS} {ROWS} 255\n".encode() + pixels)

    def model(self, terms: str, grid: str = "", flat: bool = False) -> str:
        size, index = (ROWS * COLS, f"i * {COLS} + j") if flat else ("G", "i, j")
        head = f"""data seen = image("seen.pgm")\nconst G = grid(shape(seen){grid})
                   var x[{size}], y[{size}] : real
                   fn at(i, j) = x[{index}]\nfn other(i, j) = y[{index}]
                   fn X(p) = at(p.row, p.col)\nfn Y(p) = other(p.row, p.col)\n"""
        return self.write("m.sep", head + terms.replace("IJ", index))

    def assert_close(self, one: Any, other: Any, delta: float) -> None:
        if isinstance(one, dict):
            one, other = list(one.values()), list(other.values())
        if isinstance(one, list):
            for a, b in zip(one, other, strict=True):
                self.assert_close(a, b, delta)
        else:
            self.assertAlmostEqual(one, other, delta=delta)

    def compare(self, terms: str, query: str, key: str, grid: str = "") -> None:
        field, listed = (self.ask(self.model(terms, grid, flat), query) for flat in (False, True))
        self.assertEqual(field["exact"], listed["exact"])
        self.assertIsNot(field.get("converged"), False)
        self.assert_close(field[key], listed[key], 1e-6)

    def test_a_hole_and_a_seam(self) -> None:
        targets = "a = at(50, 40), b = at(0, 0) - at(100, 103)"
        self.compare(DATA + SPRINGS, f"summary({targets})", "summary", ", connect = 8, wrap = true")

    def test_neighbours_by_hand_with_observed_sites(self) -> None:
        terms = f"""plate i in 0..<{ROWS}, j in 1..<{COLS} {{
                      energy (at(i, j) - at(i, j - 1))^2 / (1 + abs(seen[i, j] - seen[i, j - 1])) }}
                    plate i in 1..<{ROWS}, j in 0..<{COLS} {{ x[IJ] ~ Normal(at(i - 1, j), 2) }}
                    plate i in 0..0, j in 0..<{COLS} {{ observe x[IJ] = seen[0, j] }}"""
        self.compare(terms, "covariance(a = at(9, 9), b = at(70, 3), c = at(0, 1))", "covariance")
        self.compare(terms, "map(x)", "energy")

    def test_coupled_arrays(self) -> None:
        terms = """plate p in G { energy (sin(seen[p]) * X(p) + cos(seen[p]) * Y(p) - p.row)^2 }
                   plate (p, q) in edges(G) { energy (Y(p) - Y(q))^2 }\n"""
        self.compare(terms + SPRINGS, "mean(a = at(50, 40), b = other(3, 99))", "mean")

    def test_a_large_offset_and_a_distant_pair(self) -> None:
        offset = "plate p in G if seen[p] > 60 { energy (1e8 + seen[p] - X(p))^2 }\n"
        self.compare(offset + SPRINGS, "mean(a = at(50, 40))", "mean")
        distant = "energy (at(0, 0) - at(50, 40))^2"
        self.compare(DATA + SPRINGS + distant, "mean(a = at(50, 40))", "mean")

    def test_a_field_needs_less_memory_than_a_factor(self) -> None:
        text = """const G = grid(300, 300)\nvar x[G] : real\nenergy (x[7, 7] - 3)^2
                  plate (p, q) in edges(G) { energy (x[p] - x[q])^2 }"""
        model = self.write("m.sep", text)
        found = self.ask(model, "summary(far = x[299, 0] - x[299, 1])", "--memory", "32M")
        self.assertAlmostEqual(found["summary"]["far"]["mean"], 0)
        self.sepset("run", model, "--query", "log_z()", "--memory", "32M", status=3)

    def test_a_robust_field(self) -> None:
        springs = "plate (p, q) in edges(G) { energy 50 * sqrt(400 + (X(p) - X(q))^2) }\n"
        self.compare(DATA + springs, "map(x)", "energy")

    def test_a_part_without_data_is_improper(self) -> None:
        springs = """fn inside(p) = abs(p.row - 50) < 4 and abs(p.col - 40) < 4
                     plate (p, q) in edges(G) {
                       energy (if inside(p) == inside(q) then 0.1 else 0) * (X(p) - X(q))^2 }"""
        done = self.sepset("run", self.model(DATA + springs), "--query", "map(x)", status=3)
        self.assertRegex(done.stderr, r"improper.*'x\[47,37\]'")


if __name__ == "__main__":
    unittest.main()

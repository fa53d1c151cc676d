"""Ising and Potts models on both sides of the critical coupling."""

import math
import unittest

from harness import CommandTest

ISING = """\
const n = 48
const J = 0.6
const h = 0.0
const G = grid(n, n, wrap = true)
var s[G] : {-1, 1}
plate (p, q) in edges(G) { energy -J * s[p] * s[q] }
plate p in G { energy -h * s[p] }
"""
AGREEMENT = "mean([s[p] * s[q] for (p, q) in edges(G)])"


def magnetization(coupling: float) -> float:
    """Onsager and Yang's, above the critical coupling."""
    return float((1 - math.sinh(2 * coupling) ** -4) ** 0.125)


def log_z_of_torus(coupling: float, n: int) -> float:
    """Kaufman's four products, for n x n spins."""
    level = math.cosh(2 * coupling) / math.tanh(2 * coupling)
    gaps = [2 * coupling + math.log(math.tanh(coupling))]
    gaps += [math.acosh(level - math.cos(math.pi * k / n)) for k in range(1, 2 * n)]
    largest = sum(gaps[1::2]) * n / 2
    total = 0.0
    for half in (gaps[0::2], gaps[1::2]):
        scale = math.exp(sum(map(abs, half)) * n / 2 - largest)
        total += scale * math.prod(1 + math.exp(-n * abs(gap)) for gap in half)
        total += scale * math.prod(math.copysign(1 - math.exp(-n * abs(gap)), gap) for gap in half)
    return n * n / 2 * math.log(2 * math.sinh(2 * coupling)) + largest + math.log(total / 2)


def agreement(coupling: float, n: int) -> float:
    step = 1e-5
    rise = log_z_of_torus(coupling + step, n) - log_z_of_torus(coupling - step, n)
    return rise / (2 * step) / (2 * n * n)


class Ising(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("m.sep", ISING)

    def test_neighbours_agree_as_kaufman_says(self) -> None:
        for coupling in (0.3, 0.42, 0.44, 0.46, -0.44):
            got = self.ask("m.sep", f"mean(e = {AGREEMENT}) using gibbs", "--set", f"J={coupling}")
            wanted = math.copysign(agreement(abs(coupling), 48), coupling)
            self.assertTrue(got["converged"])
            self.assertLess(got["standard_error"], 0.003)
            self.assertAlmostEqual(got["mean"]["e"], wanted, delta=5 * got["standard_error"])

    def test_auto_does_not_take_pairs_from_beliefs(self) -> None:
        got = self.ask("m.sep", f"mean(e = {AGREEMENT}) using auto(effort = 0.01)")
        self.assertTrue(got["converged"])
        self.assertAlmostEqual(got["mean"]["e"], agreement(0.6, 48), delta=0.003)

    def test_both_phases_are_found(self) -> None:
        for coupling in (0.5, 1.0, 3.0):
            query = "mean(m = abs(mean(s)), signed = mean(s))"
            got = self.ask("m.sep", query, "--set", f"J={coupling}")
            self.assertTrue(got["converged"])
            self.assertAlmostEqual(got["mean"]["m"], magnetization(coupling), delta=0.003)
            self.assertAlmostEqual(got["mean"]["signed"], 0, delta=0.1)

    def test_a_weak_field_weighs_the_phases(self) -> None:
        m, field = magnetization(0.6), 0.0002
        got = self.ask("m.sep", "marginals(s)", "--set", f"h={field}")
        self.assertTrue(got["converged"])
        wanted = (1 + m * math.tanh(m * field * 48 * 48)) / 2
        self.assertAlmostEqual(got["marginals"]["s"][7][9]["1"], wanted, delta=0.05)

    def test_one_observed_spin_chooses_the_phase(self) -> None:
        got = self.ask("m.sep", "mean(s[24, 24] | s[0, 0] = -1) using gibbs")
        self.assertTrue(got["converged"])
        self.assertAlmostEqual(got["mean"]["s[24,24]"], -(magnetization(0.6) ** 2), delta=0.04)

    def test_draws_have_no_frozen_domains(self) -> None:
        got = self.ask("m.sep", "sample(s, count = 24)")
        self.assertTrue(got["converged"])
        means = [sum(map(sum, draw["s"])) / 48**2 for draw in got["samples"]]
        self.assertEqual({round(mean) for mean in means}, {-1, 1})
        self.assertGreater(min(map(abs, means)), 0.93)


class Potts(CommandTest):
    def test_each_colour_takes_its_turn(self) -> None:
        for labels in (3, 5):
            self.write(
                "m.sep",
                f"const G = grid(48, 48)\nvar c[G] : 0..<{labels}\n"
                "plate (p, q) in edges(G) { energy 1.6 * (c[p] != c[q]) }\n",
            )
            got = self.ask("m.sep", "joint(c[10, 10], c[40, 40])")
            self.assertTrue(got["converged"])
            for row in got["rows"]:
                same = row["states"][0] == row["states"][1]
                self.assertAlmostEqual(row["p"], same / labels, delta=0.05)


if __name__ == "__main__":
    unittest.main()

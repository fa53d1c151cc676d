"""`start` for the samplers and the local searches of finite variables."""

import random
import unittest

from harness import CommandTest

# All 0 and all 1 are local optima, and single moves do not lead from one to the other.
GRID = """\
const G = grid(40, 40, wrap = true)
var x[G] : 0..1
plate p in G { energy 0.5 * x[p] }
plate (p, q) in edges(G) { energy 2.2 * (x[p] != x[q]) }
"""
CLIQUE = """\
var x[40] : 0..1
plate i in 0..<40 { energy 0.5 * x[i] }
plate i in 0..<40, j in 0..<i { energy 0.5 * (x[i] != x[j]) }
"""
BRIEF = "sweeps = 2, burn_in = 0"


class Samplers(CommandTest):
    def test_every_chain_begins_there(self) -> None:
        for model in (GRID, CLIQUE, GRID + "var y : bool\ny ~ Bernoulli(0.1 + x[0, 0] / 2)\n"):
            self.write("m.sep", model)
            for start in (0, 1):
                query = f"mean(m = mean(x)) using gibbs(start = {{x: {start}}}, {BRIEF})"
                self.assertAlmostEqual(self.ask("m.sep", query)["mean"]["m"], start, delta=0.01)

    def test_chains_that_stay_at_their_start_have_not_converged(self) -> None:
        for model in (GRID.replace("0.5", "0.3"), CLIQUE):
            self.write("m.sep", model)
            for query in ("mean(m = mean(x))", "marginals(x)"):
                stuck = self.ask("m.sep", query + " using gibbs(start = 1, temperatures = 1)")
                self.assertFalse(stuck["converged"])

    def test_a_start_that_is_forgotten_does_no_harm(self) -> None:
        for model in (GRID.replace("2.2", "0.3"), CLIQUE.replace("0.5 * (", "0.01 * (")):
            self.write("m.sep", model)
            got = self.ask("m.sep", "mean(m = mean(x)) using gibbs(start = 1)")
            plain = self.ask("m.sep", "mean(m = mean(x)) using gibbs")
            self.assertTrue(got["converged"])
            self.assertAlmostEqual(got["mean"]["m"], plain["mean"]["m"], delta=0.01)

    def test_a_forbidden_start_is_mended(self) -> None:
        self.write("m.sep", GRID + "require x[3, 4] == 0\nobserve x[5, 5] = 0\n")
        x = self.ask("m.sep", f"sample(x) using gibbs(start = 1, {BRIEF})")["samples"][0]["x"]
        self.assertEqual((x[3][4], x[5][5]), (0, 0))
        self.assertGreater(sum(map(sum, x)), 1580)


class Optimizers(CommandTest):
    ENGINES = ("icm(", "anneal(sweeps = 3, polish = false, ", "search(effort = 0.0001, ")

    def test_icm_stays_in_the_valley_of_its_start(self) -> None:
        self.write("m.sep", GRID + "var y : bool\ny ~ Bernoulli(0.1 + x[0, 0] / 2)\n")
        self.assertEqual(self.ask("m.sep", "map(x) using icm")["energy"], 0)
        self.assertAlmostEqual(self.ask("m.sep", "map(x) using icm(start = 1)")["energy"], 800)

    def test_no_answer_is_worse_than_the_start(self) -> None:
        # No slope leads to the word that passes every parity check.
        rng = random.Random(1)
        word = [rng.randrange(2) for _ in range(200)]
        text = f"const word = {word}\nvar x[200] : 0..1\nvar spare : bool\nenergy spare\n"
        for _ in range(400):
            check = rng.sample(range(200), 5)
            total = " + ".join(f"x[{i}]" for i in check)
            text += f"energy ({total} + {sum(word[i] for i in check)}) % 2\n"
        self.write("m.sep", text)
        for engine in (*self.ENGINES, "auto(effort = 0.05, "):
            self.assertGreater(self.ask("m.sep", f"map() using {engine}start = 0)")["energy"], 0)
            got = self.ask("m.sep", f"map() using {engine}start = {{x: word}})")
            self.assertEqual(got["energy"], 0)

    def test_helpers_follow_the_start(self) -> None:
        self.write("m.sep", CLIQUE + "energy -3 * (sum(x) <= 20)\n")
        self.assertEqual(self.ask("m.sep", "map() using icm")["energy"], -3)
        self.assertAlmostEqual(self.ask("m.sep", "map() using icm(start = 1)")["energy"], 20)

    def test_a_forbidden_start_is_mended(self) -> None:
        self.write("m.sep", CLIQUE + "require sum(x) <= 38\nrequire x[0] == 0\n")
        for engine in self.ENGINES:
            x = self.ask("m.sep", f"map() using {engine}start = 1)")["assignment"]["x"]
            self.assertEqual(x[0], 0)
            self.assertLessEqual(sum(x), 38)
        near = self.ask("m.sep", "map() using icm(start = 1)")["assignment"]["x"]
        self.assertEqual(sum(near), 38)


if __name__ == "__main__":
    unittest.main()

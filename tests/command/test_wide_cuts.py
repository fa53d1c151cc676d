"""Higher-order terms as users write them, against the junction tree."""

import itertools
import unittest
from random import Random

from harness import CommandTest

PATCH = "for i in 0..<h, j in 0..<4"
COUNT = f"sum(x[r + i, j] {PATCH})"
BINARY = {
    "a count": f"2 * ({COUNT} != 0 and {COUNT} != 4 * h)",
    "robust": f"0.4 * min({COUNT}, 4 * h - {COUNT}, 3)",
    "a root": f"sqrt({COUNT})",
    "any": f"3 * any(x[r + i, j] == 1 {PATCH})",
    "the first": f"2 * any(x[r + i, j] != x[r, 0] {PATCH})",
    "extremes": f"2 * (max(x[r + i, j] {PATCH}) != min(x[r + i, j] {PATCH}))",
}
MANY = {
    "Potts": f"4 * any(x[r + i, j] != x[r, 0] {PATCH})",
    "labels": f"sum(2 * any(x[r + i, j] == l {PATCH}) for l in 0..2)",
    "some labels": f"5 * any(x[r + i, j] > 0 {PATCH})",
}


def strip(term, labels, height, rows=12):
    return f"""fn noise(i) = sqrt(i + 2) * 1013 % 1
        const h = {height}
        const G = grid({rows}, 4)
        var x[G] : 0..<{labels}
        plate p in G {{ energy 2 * noise(7 * (p.row * 4 + p.col) + x[p]) }}
        plate (p, q) in edges(G) {{ energy 0.1 * (x[p] != x[q]) }}
        plate r in 0..{rows} - h if r % h == 0 {{ energy {term} }}"""


class WideCuts(CommandTest):
    def test_binary_terms_are_cut_exactly(self):
        for name, term in BINARY.items():
            for height in (1, 2, 4, 6):
                with self.subTest(name, height=height):
                    model = self.write("m.sep", strip(term, 2, height))
                    found = self.ask(model, "map(x) using graph_cut")
                    self.assertTrue(found["exact"])
                    wanted = self.ask(model, "map(x) using jt")["energy"]
                    self.assertAlmostEqual(found["energy"], wanted, 9)

    def test_a_term_that_only_looks_symmetric_is_not_called_exact(self):
        # One state in 2^24 has the reward.
        pattern = f"-100 * all(x[r + i, j] == (i + j) % 2 {PATCH})"
        model = self.write("m.sep", strip(pattern, 2, 6))
        refusal = self.refusal("run", model, "--query", "q = map(x) using graph_cut", status=3)
        self.assertIn("nothing but a count", refusal)
        self.assertFalse(self.ask(model, "map(x) using expansion")["exact"])

    def test_moves_come_near_the_optimum(self):
        for name, term in MANY.items():
            for height in (1, 3):
                model = self.write("m.sep", strip(term, 3, height, 6))
                best = self.ask(model, "map(x) using jt")["energy"]
                for engine, slack in (("expansion", 1.1), ("swap", 1.3)):
                    with self.subTest(name, height=height, engine=engine):
                        found = self.ask(model, "map(x) using " + engine)
                        self.assertTrue(found["converged"])
                        self.assertTrue(best - 1e-9 <= found["energy"] < slack * best)

    def test_moves_keep_a_start_that_they_cannot_improve(self):
        model = self.write("m.sep", strip(MANY["Potts"], 3, 3, 6))
        best = self.ask(model, "map(x) using jt")
        for engine in ("expansion", "swap"):
            found = self.ask(model, f"map(x) using {engine}(start = {best['assignment']['x']})")
            self.assertEqual((found["assignment"], found["iterations"]), (best["assignment"], 1))

    def test_roof_duality_leaves_parts_that_are_eliminated(self):
        model = """fn noise(i) = sqrt(i + 2) * 1013 % 1\nconst G = grid(60, 60)\nvar s[G] : {-1, 1}
            fn at(p) = p.row * 60 + p.col
            plate p in G { energy 4 * (noise(at(p)) - 0.5) * s[p] }
            plate (p, q) in edges(G) { energy (2 * noise(3 * at(p) + at(q)) - 1) * s[p] * s[q] }"""
        self.write("m.sep", model)
        best = self.ask("m.sep", "map(s)")
        self.assertEqual((best["engine"], best["exact"]), ("graph_cut+jt", True))
        self.assertEqual(best["lower_bound"], best["energy"])
        passed = self.ask("m.sep", "map(s) using trws")
        self.assertTrue(passed["lower_bound"] < best["energy"] <= passed["energy"])
        refusal = self.refusal("run", "m.sep", "--query", "q = map(s) using graph_cut", status=3)
        self.assertIn("leaves some open", refusal)

    def test_label_costs_reach_the_best_set_of_labels(self):
        # Without edges, the best energy under each set of labels is a sum of least values.
        levels = [20, 60, 100, 140, 180, 220]
        sets = [s for size in range(1, 7) for s in itertools.combinations(levels, size)]
        for seed in range(12):
            random = Random(seed)
            seen = [round(random.gauss(random.choice((40, 110, 190)), 25)) for _ in range(200)]
            price = random.choice((200, 500, 900))
            model = f"""const seen = {seen}\ntype Level = {levels}\nvar x[200] : Level
                plate i in 0..<200 {{ energy abs(seen[i] - x[i]) }}
                plate l in Level {{ energy {price} * any(x[i] == l for i in 0..<200) }}"""
            best = min(price * len(s) + sum(min(abs(y - k) for k in s) for y in seen) for s in sets)
            found = self.ask(self.write("m.sep", model), "map(x) using expansion")
            self.assertEqual(found["energy"], best, seed)

    def test_long_extremes_agree_with_counts(self):
        def count(condition):
            return f"min(sum({condition} for p in G), 1)"

        pairs = (
            (
                "plate l in 0..2 { energy (9 + l) * any(x[p] == l for p in G) }",
                f"plate l in 0..2 {{ energy (9 + l) * {count('x[p] == l')} }}",
            ),
            (
                "factor 3 - max(x[p] for p in G)",
                f"factor 3 - {count('x[p] > 0')} - {count('x[p] > 1')}",
            ),
            (
                "require not all(x[p] <= p.col + 1 for p in G)",
                f"require {count('x[p] > p.col + 1')} == 1",
            ),
            (
                "energy -2 * min(2 - x[p] for p in G)",
                f"energy 2 * ({count('x[p] > 0')} + {count('x[p] > 1')} - 2)",
            ),
        )
        base = """fn noise(i) = sqrt(i + 2) * 1013 % 1\nconst G = grid(300, 2)\nvar x[G] : 0..2
            plate p in G { energy x[p] * (5 + noise(2 * p.row + p.col)) }
            plate (p, q) in edges(G) { energy 0.2 * (x[p] != x[q]) }
            query z = log_z()\nquery best = map(x)\nquery one = marginals(x[7, 0])\n"""
        for terms in pairs:
            for evidence in ("", "observe x[3, 1] = 1\n"):
                with self.subTest(terms[0], evidence=evidence):
                    found, wanted = (
                        self.json("run", self.write("m.sep", base + evidence + term))["queries"]
                        for term in terms
                    )
                    self.assertTrue(all(answer["exact"] for answer in found.values()))
                    self.assertAlmostEqual(found["z"]["value"], wanted["z"]["value"], 9)
                    self.assertAlmostEqual(found["best"]["energy"], wanted["best"]["energy"], 9)
                    zero = [a["one"]["marginals"]["x[7,0]"]["0"] for a in (found, wanted)]
                    self.assertAlmostEqual(zero[0], zero[1], 9)

    def test_other_wide_terms_are_refused(self):
        model = self.write("m.sep", strip(f"({COUNT} - 9)^2", 2, 6))
        refusal = self.sepset("run", model, "--query", "q = map(x) using graph_cut", status=3)
        self.assertIn("concave in the counts", refusal.stderr)


if __name__ == "__main__":
    unittest.main()

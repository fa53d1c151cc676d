"""Gaussian kernels on all pairs, against mean field on the same pairs as tables."""

import unittest

from harness import CommandTest

KERNELS = {
    "bilateral": "(x[p] != x[q]) * 0.03 * exp(-apart(p, q) / 60 - (f(p) - f(q))^2 / 2)",
    "two": "(x[p] != x[q]) * (0.02 * exp(-(f(p) - f(q))^2) + 0.2 * exp(-apart(p, q) / 4))",
    "a product": "if x[p] == x[q] then 0 else exp(-apart(p, q) / 9) / exp((f(p) - f(q))^2) / 9",
    "a table": "0.02 * (x[p] - x[q])^2 * 2^(-0.5 * (sqrt(apart(p, q)) / 3)^2)",
    "a sum": "0.1 * (x[p] != x[q]) * exp(-apart(p, q)) - x[p] * x[q] * exp(-apart(p, q) / 2) / 9",
    "a constant": "0.002 * (x[p.row, p.col] != x[q.row, q.col])",
}
TEN = "using mean_field(schedule = parallel, damping = 0, tolerance = 0, iterations = 10)"


def field(term, shape=(17, 18), listed=False, more=""):
    # A filter keeps a plate from being one over all pairs.
    filters = [f"if p.row + p.col + q.row + q.col {c} 1" for c in (">", "<=")] if listed else [""]
    plates = "\n".join(f"plate (p, q) in pairs(G) {f} {{ energy {term} }}" for f in filters)
    return f"""fn noise(i) = sqrt(i + 2) * 1013 % 1
        const G = grid({list(shape)})
        var x[G] : 0..2
        fn f(p) = 3 * noise(p.row * 1000 + p.col)
        fn apart(p, q) = (p.row - q.row)^2 + (p.col - q.col)^2
        plate p in G {{ energy 2 * noise(7 * (p.row * 1000 + p.col) + x[p]) }}
        {plates}
        {more}"""


def beliefs(answer):
    return [p for row in answer["marginals"]["x"] for site in row for p in site.values()]


class Dense(CommandTest):
    def compare(self, term, more=""):
        dense = self.write("dense.sep", field(term, more=more))
        listed = self.write("listed.sep", field(term, listed=True, more=more))
        self.assertIn("Gaussian kernel", self.sepset("check", dense).stdout)
        found, wanted = (self.ask(model, "marginals(x) " + TEN) for model in (dense, listed))
        self.assertFalse(found["exact"])
        gaps = [abs(p - q) for p, q in zip(beliefs(found), beliefs(wanted), strict=True)]
        self.assertLess(max(gaps), 1e-4)
        found, wanted = (self.ask(model, "log_z() " + TEN)["value"] for model in (dense, listed))
        self.assertAlmostEqual(found, wanted, 2)

    def test_kernels_however_they_are_written(self):
        for name, term in KERNELS.items():
            with self.subTest(name):
                self.compare(term)

    def test_with_evidence_and_other_terms(self):
        more = """observe x[3, 4] = 2
            plate (p, q) in edges(G) { energy 0.2 * abs(x[p] - x[q]) }
            var mode : bool
            plate p in G if p.row == 0 { energy 0.1 * mode * x[p] }"""
        self.compare(KERNELS["bilateral"], more)

    def test_a_large_field_is_for_mean_field_alone(self):
        model = self.write("m.sep", field(KERNELS["two"], (200, 300)))
        found = self.ask(model, "mpm(x[0, 0])", "--threads", 1)
        self.assertEqual((found["engine"], found["converged"]), ("mean_field", True))
        self.assertEqual(self.json("check", model)["terms"], 60000 + 60000 * 59999 // 2)
        for query in ("map(x)", "marginals(x) using bp", "sample(x)", "mean(sum(x))"):
            message = self.sepset("run", model, "--query", "q = " + query, status=3).stderr
            self.assertIn("only mean_field", message)
        for command in (("indep", model, "x[0,0]", "x[5,5]"), ("convert", model, "m.uai")):
            self.assertIn("limit", self.sepset(*command, status=3).stderr)

    def test_observed_numbers_are_features(self):
        term = "(x[p] != x[q]) * 0.01 * exp(-({0}(p) - {0}(q))^2)"
        seen = "var y[G] : real\nplate p in G { observe y[p] = f(p) }\nfn g(p) = y[p]"
        found, wanted = (
            self.ask(self.write("m.sep", field(term.format(f), (160, 160), more=seen)), "log_z()")
            for f in "gf"
        )
        self.assertAlmostEqual(found["value"], wanted["value"], 4)

    def test_what_needs_a_list_of_many_pairs_is_refused(self):
        filtered = field(KERNELS["two"], (160, 160), listed=True)
        self.assertIn("pairs(...)", self.refusal("run", self.write("m.sep", filtered), status=3))
        fitted = field(
            KERNELS["two"],
            (160, 160),
            more="param w : real\nenergy w * x[0, 0]\nobserve x[0, 0] = 1",
        )
        for command in ("run", "fit"):
            model = self.write("m.sep", fitted + "\nquery q = mpm(x)")
            self.assertIn("pairs(...)", self.refusal(command, model, status=3))

    def test_pairs_are_never_listed(self):
        model = """const G = grid(800, 1000)\nvar x[G] : bool\nobserve x[0, 0] = true
            fn apart(p, q) = (p.row - q.row)^2 + (p.col - q.col)^2
            plate (p, q) in pairs(G) { energy (x[p] != x[q]) * exp(-apart(p, q)) / 4 }"""
        found = self.ask(
            self.write("m.sep", model), "mean(x[0, 1]) using mean_field(iterations = 2)"
        )
        self.assertGreater(found["mean"]["x[0,1]"], 0.51)

    def test_a_refusal_says_what_is_no_kernel(self):
        for term, why in (
            ("(x[p] != x[q]) / (1 + apart(p, q))", "no sum of terms"),
            ("(x[p] < x[q]) * exp(-apart(p, q))", "not symmetric"),
            ("(x[p] != x[q]) * exp(-abs(p.row - q.row))", "no sum of squares"),
            ("(x[p] != x[q]) * exp(-(p.row - q.col)^2)", "not of a difference"),
            ("(x[p] != x[q]) * exp(apart(p, q) / 1e4)", "grows"),
        ):
            model = self.write("m.sep", field(term, (70, 70)))
            self.assertIn(why, self.sepset("run", model, status=3).stderr)

    def test_a_small_field_suits_every_engine(self):
        model = self.write("m.sep", field("(x[p] != x[q]) * exp(-apart(p, q) / 4) / 9", (17, 18)))
        best = self.ask(model, "map(x) using trws")
        self.assertLessEqual(best["lower_bound"], self.ask(model, "map(x) using icm")["energy"])


if __name__ == "__main__":
    unittest.main()

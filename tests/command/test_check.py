import unittest

from harness import GARDEN, IMAGE, ROOT, CommandTest


class Check(CommandTest):
    def test_a_chain(self):
        got = self.json("check", self.write("m.sep", GARDEN))
        wanted = {"kind": "directed", "variables": 3, "forest": True, "width": 1, "engine": "jt"}
        self.assertEqual({key: got[key] for key in wanted}, wanted)

    def test_auto_runs_what_check_foretells(self):
        model = self.write("m.sep", IMAGE + "query m = mpm(x)\nquery best = map(x)")
        for labels in ("labels=2", "labels=3"):
            told = self.json("check", model, "--set", labels)
            self.assertFalse(told["fits"])
            self.assertIn("48 x 48", told["recognized"][0])
            for name, answer in self.json("run", model, "--set", labels)["queries"].items():
                self.assertIn(told["queries"][name]["engine"], answer["engine"])

    def test_a_sum_over_edges_is_no_forest(self):
        text = "const G = grid(4, 4)\nvar x[G] : {-1, 1}\n"
        model = self.write("m.sep", text + "energy sum(x[p] * x[q] for (p, q) in edges(G))")
        self.assertFalse(self.json("check", model)["forest"])
        self.assertIn("has loops", self.sepset("check", model).stdout)

    def test_a_search_is_not_promised_to_be_exact(self):
        text = "var a[60], b[61] : bool\nquery some = map(a)\nquery every = map()\n"
        model = self.write("m.sep", text + "plate t in 0..<60 { energy a[t] * b[t] * b[t + 1] }")
        told = self.json("check", model)["queries"]
        self.assertEqual((told["some"]["searches"], told["every"]["searches"]), (True, False))
        self.assertIn("may give up", self.sepset("check", model).stdout)

    def test_an_event_on_one_variable_goes_the_way_of_its_marginal(self):
        model = self.write("m.sep", IMAGE)
        one, two = "probability(x[3, 3] == 1)", "probability(x[3, 3] == x[9, 9])"
        for query, engine in ((one, "bp"), ("joint(x[3, 3])", "bp"), (two, "gibbs")):
            told = self.json("check", model, "--query", "q = " + query)
            self.assertEqual(told["queries"]["q"]["engine"], engine)
        marginal = self.ask(model, "marginals(x[3, 3])")["marginals"]["x[3,3]"]["1"]
        event = self.ask(model, one)
        self.assertAlmostEqual(event["value"], marginal, places=5)
        nearer = self.ask(model, "marginals(x[3, 3]) using gbp(width = 6)")["marginals"]["x[3,3]"]
        self.assertLess(abs(marginal - nearer["1"]), 3 * event["standard_error"])
        self.assertLess(event["standard_error"], 1e-3)

    def test_a_chosen_engine_is_told(self):
        model = self.write("m.sep", GARDEN + "query q = marginals() using gibbs")
        self.assertIn("uses gibbs; auto picks jt", self.sepset("check", model).stdout)
        self.assertEqual(self.json("check", model)["queries"]["q"]["using"], "gibbs")

    def test_structure_only(self):
        model = self.write("m.sep", "var a, b, c\na -> b -- c")
        self.assertIn("mixed, structure only", self.sepset("check", model).stdout)

    def test_numbers_are_validated(self):
        self.assertIn("-1", self.refusal("check", self.write("m.sep", "var a : {-1, 1}\nfactor a")))


class Compare(CommandTest):
    def test_errors_are_those_of_single_runs(self):
        model = str(ROOT / "models/patch.sep")
        engines = ("--engine", "jt", "--engine", "mean_field", "--engine", "icm")
        exact, field, icm = self.json("compare", model, *engines)["queries"]["labels"]["engines"]
        runs = [self.json("run", model, "--engine", e)["queries"] for e in ("jt", "mean_field")]
        ups = [[c["1"] for row in run["labels"]["marginals"]["x"] for c in row] for run in runs]
        errors = [abs(a - b) for a, b in zip(*ups, strict=True)]
        self.assertEqual(exact["worst_error"], 0)
        self.assertAlmostEqual(field["mean_error"], sum(errors) / 16)
        self.assertAlmostEqual(field["worst_error"], max(errors))
        self.assertAlmostEqual(field["log_z_error"], runs[1]["z"]["value"] - runs[0]["z"]["value"])
        self.assertIn("cannot answer", icm["error"])

    def test_gaps_without_an_exact_answer(self):
        options = ("--query", "map()", "--engine", "icm", "--engine", "trws")
        icm, trws = self.json("compare", self.write("m.sep", IMAGE), *options)["queries"]["map"][
            "engines"
        ]
        least = trws["energy"] if trws["exact"] else trws["lower_bound"]
        self.assertAlmostEqual(icm["gap"], icm["energy"] - least)

    def test_nothing_to_compare(self):
        model = self.write("m.sep", GARDEN)
        self.refusal("compare", model, "--engine", "icm", status=3)
        self.refusal("compare", model, "--engine", "bp", "--query", "blanket(wet)")


if __name__ == "__main__":
    unittest.main()

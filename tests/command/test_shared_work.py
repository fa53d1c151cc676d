"""What `check`, `test` and `fit` say where work is shared, or engines compete."""

import json
import unittest

from harness import CommandTest

CHAIN = """var x[150] : 0..99
plate t in 0..<150 { energy 0.01 * (x[t] - 50 - 40 * sin(t))^2 }
plate t in 1..<150 { energy 0.5 * abs(x[t] - x[t - 1]) }
"""
QUEENS = """var x[9] : 0..8
plate i in 0..<9, j in 0..<i { require x[i] != x[j] and abs(x[i] - x[j]) != i - j }
"""


class SharedWork(CommandTest):
    def model(self, text, queries):
        return self.write(
            "m.sep", text + "".join(f"query q{k} = {q}\n" for k, q in enumerate(queries))
        )

    def test_check_names_the_engine_that_runs(self):
        for queries, engine in [
            (["marginals(x[0])"], "bp"),
            (["map(x)", "log_z()"], "jt"),
            (["mean(x[0] * x[1])"], "jt"),
            (["marginals(x[0])"] + [f"marginals(x[{k % 2}]) using bp" for k in range(16)], "bp"),
        ]:
            model = self.model(CHAIN, queries)
            for command in ("check", "run"):
                with self.subTest(queries[:2], command=command):
                    self.assertEqual(self.json(command, model)["queries"]["q0"]["engine"], engine)

    def test_check_tells_of_a_brief_search(self):
        model = self.model(QUEENS, ["log_z()"])
        self.assertTrue(self.json("check", model)["queries"]["q0"]["brief_search"])
        self.assertEqual(self.json("run", model)["queries"]["q0"]["engine"], "conditioning")
        model = self.model(QUEENS, ["log_z()", "map(x)"])
        self.assertNotIn("brief_search", self.json("check", model)["queries"]["q0"])

    def test_a_stored_mean_from_a_shorter_run_keeps_its_own_error(self):
        text = "var a : real\nvar k : bool\na ~ Normal(0, 1)\nk ~ Bernoulli(sigmoid(a))\n"
        model = self.model(text + "observe k = true\n", ["mean(a)"])
        self.sepset("test", model, "--update")
        stored = json.loads(self.read("m.expected.json"))
        answer = stored["queries"]["q0"]
        error = answer["standard_error"]
        answer["mean"]["a"] += 20 * error
        for times, status in ((1, 1), (10, 0)):
            answer["standard_error"] = times * error
            self.write("m.expected.json", json.dumps(stored))
            self.sepset("test", model, status=status)

    def test_draws_that_were_stored_in_an_earlier_order(self):
        text = "var z[2] : 0..<200\nrequire abs(z[0] - z[1]) <= 1\nenergy 0.1 * z[0]\n"
        model = self.model(text, ["sample(z, count = 200)"])
        self.sepset("test", model, "--update")
        stored = json.loads(self.read("m.expected.json"))
        answer = stored["queries"]["q0"]

        def judge(status):
            self.write("m.expected.json", json.dumps(stored))
            return self.sepset("test", model, status=status).stdout

        answer["samples"].reverse()
        judge(1)
        del answer["draw_order"]
        judge(0)
        answer["samples"][0]["z"] = [3, 9]
        self.assertIn("impossible", judge(1))
        answer["samples"] = [{"z": [90, 90]}] * 200
        self.assertIn("expected draws with a mean", judge(1))

    def test_em_is_run_also_where_rows_would_be_summed(self):
        model = self.write(
            "m.sep",
            "param mu : real\nparam s : positive\nvar k : 0..<1100\nvar y[1000] : real\n"
            "k ~ Uniform()\nplate i in 0..<1000 { y[i] ~ Normal(mu + k * i / 10^6, s) }\n"
            "observe y = [sin(i * i) + i / 2000 for i in 0..<1000]\n",
        )
        quick = self.json("fit", model, "--starts", 1)["fit"]
        asked = self.json("fit", model, "--starts", 1, "--method", "em")["fit"]
        self.assertEqual((quick["method"], asked["method"]), ("lbfgs", "em"))
        self.assertAlmostEqual(asked["log_likelihood"], quick["log_likelihood"], 5)

    def test_em_is_refused_for_hidden_numbers(self):
        model = self.write(
            "m.sep",
            "param s : positive\nvar a[9], y[9] : real\n"
            "plate i in 0..<9 { a[i] ~ Normal(0, s); y[i] ~ Normal(a[i], 0.3) }\n"
            "observe y = [sin(i * i) for i in 0..<9]\n",
        )
        self.assertIn("the method 'em'", self.refusal("fit", model, "--method", "em", status=3))
        self.assertEqual(self.json("fit", model)["fit"]["method"], "lbfgs")

    def test_suggested_rewrites_hold_for_any_numbers(self):
        spins = "var x[N] : {-1, 1}\nconst w = 0.1\nconst N = 40\n"
        pairs = spins + "plate i in 0..<N, j in 0..<i { energy w * x[i] * x[j] }\n"
        model = self.model(pairs, ["log_z()"])
        (term,) = self.json("check", model)["queries"]["q0"]["costly_terms"]
        small = self.ask(model, "log_z()", "--set", "N=7")["value"]
        model = self.model(spins + term["hint"].split("'")[1] + "\n", ["log_z()"])
        self.assertAlmostEqual(self.ask(model, "log_z()", "--set", "N=7")["value"], small, 10)
        self.assertTrue(self.ask(model, "log_z()")["exact"])

        text = "const w = [sin(i)^2 for i in 0..<40]\nvar x[40] : [0.1, sqrt(2), pi]\n"
        limit = "require {} <= 35\n"
        whole = "0.1 * sum(round(10 * w[i]) * x[i] for i in 0..<40)"
        error = self.refusal("run", self.model(text + limit.format(whole), ["log_z()"]), status=3)
        rewrite = error.split("as in '")[1].split("'")[0].replace("...", "i in 0..<40")
        self.assertTrue(self.ask(self.model(text + limit.format(rewrite), []), "log_z()")["exact"])


if __name__ == "__main__":
    unittest.main()

"""Queries and assertions that share their work give what each gives alone."""

import random
import unittest

from harness import CommandTest


def network(rng, size):
    lines = [f"var v{i} : 0..1" for i in range(size)]
    for i in range(size):
        parents = rng.sample(range(max(0, i - 4), i), min(i, rng.randint(0, 2)))
        score = "".join(f" + {rng.uniform(-3, 3):.2f} * v{p}" for p in parents)
        lines.append(f"v{i} ~ Bernoulli(sigmoid(0.3{score}))")
    return "\n".join(lines) + "\n"


def numbers_in(value):
    if isinstance(value, dict):
        return [x for k, v in value.items() if k != "clique_entries" for x in [k, *numbers_in(v)]]
    if isinstance(value, list):
        return [x for item in value for x in numbers_in(item)]
    return [value]


class ManyQueries(CommandTest):
    def ask_all(self, text, queries, *arguments):
        text += "".join(f"query q{k} = {query}\n" for k, query in enumerate(queries))
        answers = self.json("run", self.write("m.sep", text), *arguments)["queries"]
        return list(answers.values())

    def assert_as_in_small_groups(self, text, queries, size):
        together = self.ask_all(text, queries)
        for begin in range(0, len(queries), size):
            few = self.ask_all(text, queries[begin : begin + size])
            for got, wanted in zip(together[begin : begin + size], few, strict=True):
                for a, b in zip(numbers_in(got), numbers_in(wanted), strict=True):
                    if isinstance(b, float):
                        self.assertAlmostEqual(a, b, delta=1e-9 * abs(b))
                    else:
                        self.assertEqual(a, b)

    def test_finite_queries(self):
        rng = random.Random(1)
        text = network(rng, 24) + "observe v23 = 1\n"
        forms = [
            "joint(v{}, v{})",
            "probability(v{} or v{})",
            "mean(v{} - 2 * v{}, v3)",
            "summary(v{} + v{})",
            "marginals(v{}, v23 | v{} = 0)",
            "joint(v{}, v5 | v{} = 1, v9 = 0)",
            "probability(v{} != v7 | v{} = 1)",
        ]
        queries = [f.format(*rng.sample(range(10, 23), 2)) for _ in range(18) for f in forms]
        self.assert_as_in_small_groups(text, queries, 14)
        self.ask_all(text, queries)
        plans = self.json("check", "m.sep")["queries"]
        self.assertEqual([plan["engine"] for plan in plans.values()], ["jt"] * len(queries))

    def test_rare_and_impossible_evidence(self):
        text = "var a[20], b[20] : bool\nplate i in 0..<20 {\n"
        text += "a[i] ~ Bernoulli(if i == 0 then 0 else 1e-200)\nb[i] ~ Bernoulli(1e-200) }\n"
        text += "".join(f"query q{i} = probability(b[{i}] | a[{i}] = true)\n" for i in range(20))
        answers = self.json("run", self.write("m.sep", text), status=3)["queries"]
        self.assertNotIn("value", answers.get("q0", {}))
        for i in range(1, 20):
            self.assertAlmostEqual(answers[f"q{i}"]["value"] * 1e200, 1, delta=1e-9)

    def test_joints_share_one_tree(self):
        text = "var x[600] : bool\nplate i in 1..<600 { energy x[i] != x[i - 1] }\n"
        queries = [f"joint(x[{i}], x[{i - 1}])" for i in range(1, 600)]
        for answer in self.ask_all(text, queries, "--memory", "32M"):
            self.assertLess(answer.get("clique_entries", 0), 20000)
            self.assertAlmostEqual(answer["rows"][0]["p"], 0.36552928931, delta=1e-10)

    def test_hidden_numbers(self):
        text = "var a, b : real\na ~ Normal(1, 2)\nb ~ Normal(a, 1)\n"
        targets = ("a", "b", "a - 3 * b", "a, b")
        queries = [f"{kind}({target})" for kind in ("mean", "summary") for target in targets]
        self.assert_as_in_small_groups(text, queries, 2)
        text = "var p : probability\np ~ Beta(2, 1)\nenergy -log(p)\n"
        queries = ["mean(p)", "probability(p < 0.5)", "mean(p^2, 1 - p)", "probability(p > 0.9)"]
        mean, low, _, high = self.ask_all(text, queries)
        for answer, got, wanted in (
            (mean, mean["mean"]["p"], 0.75),
            (low, low["value"], 0.125),
            (high, high["value"], 0.271),
        ):
            self.assertAlmostEqual(got, wanted, delta=5 * answer["standard_error"])
            self.assertEqual(answer["iterations"], mean["iterations"])

    def test_assertions_agree_with_the_search_for_a_path(self):
        rng = random.Random(2)
        for _ in range(6):
            text = network(rng, 14) + "energy v2 * v4\nv1 <-> v12\nobserve v9 = 1\n"
            questions = []
            for _ in range(150):
                a, b, *given = (f"v{i}" for i in rng.sample(range(14), rng.randint(3, 6)))
                given += ["observed"] * rng.randint(0, 1)
                questions.append(f"separated({a}, {b} | {', '.join(given)})")
            verdicts = [answer["value"] for answer in self.ask_all(text, questions)]
            self.assertEqual(set(verdicts), {False, True})
            for question, verdict in zip(questions, verdicts, strict=True):
                text += f"assert {'' if verdict else 'not '}{question}\n"
            self.sepset("indep", self.write("m.sep", text), "v0", "v1")

    def test_many_failures_are_counted(self):
        text = "var a, b\na -> b\n" + "assert separated(a, b)\n" * 70
        errors = self.sepset("check", self.write("m.sep", text), status=1).stderr
        self.assertEqual(errors.count("assertion failed"), 50)
        self.assertIn("70 assertions fail in all", errors)

    def test_a_slip_is_found_among_many_columns(self):
        text = "".join(f"var signal{i} : bool\nsignal{i} ~ Uniform()\n" for i in range(300))
        columns = ["signal0", *(f"unrelated_{i}" for i in range(300)), "singal217"]
        cases = self.write("c.csv", ",".join(columns) + "\n" + ",".join("1" * 302) + "\n")
        error = self.refusal("run", self.write("m.sep", text), "--cases", cases)
        self.assertEqual(error.count("error:"), 1)
        self.assertIn("did you mean 'signal217'", error)


if __name__ == "__main__":
    unittest.main()

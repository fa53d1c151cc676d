import json
import math
import random
import re
import subprocess
import unittest
from collections import Counter

from harness import ROOT, SEPSET, CommandTest
from jsonschema import Draft202012Validator

SCHEMA = json.loads((ROOT / "schema/network.schema.json").read_text())
NAMES = ["cloudy", "rain", "sprinkler", "wet"]
EDGES = [["cloudy", "rain"], ["cloudy", "sprinkler"], ["rain", "wet"], ["sprinkler", "wet"]]


def garden(count=3000):
    draw = random.Random(1).random
    rows = []
    for _ in range(count):
        cloudy = draw() < 0.5
        rain, sprinkler = draw() < (0.8 if cloudy else 0.2), draw() < (0.1 if cloudy else 0.5)
        wet = draw() < (0.9 if rain or sprinkler else 0.05)
        rows.append(["yes" if x else "no" for x in (cloudy, rain, sprinkler, wet)])
    return rows


def doses(count=500):
    normal = random.Random(2).gauss
    rows = []
    for i in range(count):
        dose = normal(3 * (i % 2), 1)
        rows.append(["ab"[i % 2], dose, 2 * dose + normal(0, 1)])
    return rows


def as_csv(names, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [names, *rows])


def pairs(edges):
    return sorted(map(sorted, edges))


class Learn(CommandTest):
    def setUp(self):
        super().setUp()
        self.cases = self.write("garden.csv", as_csv(NAMES, garden()))

    def test_every_method_gives_the_bic_of_its_fitted_network(self):
        for method, count in (("search", 4), ("pc", 4), ("tree", 3)):
            got = self.json("learn", self.cases, "--method", method, "-o", "net.bif")
            Draft202012Validator(SCHEMA).validate(got)
            self.assertEqual(len(got["edges"]), count)
            fit = self.json("fit", "net.bif", "--cases", self.cases)["fit"]
            bic = fit["log_likelihood"] - fit["free_parameters"] / 2 * math.log(3000)
            self.assertAlmostEqual(got["score"], bic, 5)

    def test_directions(self):
        for method in ("search", "pc"):
            got = self.json("learn", self.cases, "--method", method)
            self.assertEqual(pairs(got["edges"]), EDGES)
            self.assertEqual(pairs(got["reversible"]), EDGES[:2])
            got = self.json("learn", self.cases, "--method", method, "--forbid", "*->Cloudy")
            self.assertEqual((got["edges"], got["reversible"]), (EDGES, []))

    def test_the_order_of_columns_and_weights_change_nothing(self):
        counts = Counter(tuple(row[::-1]) for row in garden())
        rows = [[*row, n] for row, n in counts.items()]
        rows.insert(3, [""] * 5)
        counted = self.write("counts.csv", as_csv([*NAMES[::-1], "n"], rows))
        plain = self.json("learn", self.cases)
        other = self.json("learn", counted, "--weights", "n")
        self.assertEqual(sorted(plain["edges"]), sorted(other["edges"]))
        self.assertEqual(plain["score"], other["score"])

    def test_wrong_constraints(self):
        for words, cause in (
            ("--require rain->wet --require wet->rain", "form a cycle"),
            ("--require rain->wet --forbid rain->*", "both required and forbidden"),
            ("--require *->wet --max-parents 2", "at most 2"),
            ("--require *->wet --method tree", "in a tree"),
            ("--forbid rian->wet", "did you mean 'rain'"),
            ("--forbid rain->wet --ignore wet", "left out"),
            ("--require rain", "not an edge"),
            ("--require rain->rain", "to itself"),
            ("-o garden.csv", "garden.csv"),
        ):
            self.assertIn(cause, self.refusal("learn", self.cases, *words.split()))

    def test_odd_names_from_a_pipe(self):
        names = ["a->b", "var", "x[0]", "it`s\\ #1"]
        text = as_csv(names, garden()).replace("yes", '"y"" }"')
        command = [str(SEPSET), "learn", "/dev/stdin", "--require", "a->b->var", "-o", "odd.sep"]
        subprocess.run(
            command, cwd=self.folder, input=text.encode(), capture_output=True, check=True
        )
        marginals = self.ask("odd.sep", "marginals()")["marginals"]
        self.assertEqual([set(m) for m in marginals.values()], [{"no", 'y" }'}] * 4)
        self.assertIn("it`s\\ #1", marginals)

    def test_identifiers_are_left_out_and_blanks_are_not(self):
        rows = [[i, f"p{i}", i + 1, *row] for i, row in enumerate(garden())]
        for i, row in enumerate(rows):
            row[3 + i % 4] = row[3 + i % 4] if i % 3 == 0 else "?"
        cases = self.write("ids.csv", as_csv(["", "name", "id", *NAMES], rows))
        done = self.sepset("learn", cases, "--json", "-o", "net.sep")
        got = json.loads(done.stdout)
        self.assertEqual(sorted(got["ignored"]), ["", "id", "name"])
        self.assertEqual((got["cases"], got["blanks"], got["exact"]), (3000, 2000, False))
        self.assertEqual(pairs(got["edges"]), EDGES)
        self.assertEqual(done.stderr.count("is read as a blank"), 4)
        self.assertAlmostEqual(self.ask("net.sep", "probability(rain == yes)")["value"], 0.5, 1)

    def test_measurements(self):
        names = ["group", "dose", "level"]
        cases = self.write("doses.csv", as_csv(names, doses()))
        got = self.json("learn", cases, "-o", "net.sep")
        self.assertEqual(got["edges"], [["group", "dose"], ["dose", "level"]])
        self.assertIn("Normal(", self.read("net.sep"))
        self.assertIn("'dose' holds measurements", self.refusal("learn", cases, "--score", "bdeu"))
        summed = as_csv([*names, "sum"], [[*row, row[1] + row[2]] for row in doses()])
        self.assertIn("of 'dose' and 'level'", self.refusal("learn", self.write("s.csv", summed)))
        stray = self.write("w.csv", as_csv(names, [*doses(), ["a", "<0.1", 1]]))
        self.assertIn("w.csv:502", self.refusal("learn", stray))

    def test_blank_measurements_with_observed_children(self):
        # The dose is blank where the level is high, so the whole rows alone would mislead.
        rows = [
            [group, "" if level > 4 and i % 4 > 0 else dose, level, i % 3, str(i % 5 > 1).lower()]
            for i, (group, dose, level) in enumerate(doses(2000))
        ]
        cases = self.write("gaps.csv", as_csv(["group", "dose", "level", "day", "late"], rows))
        arrows = ("--require", "group->dose", "--require", "dose->level", "--max-parents", 1)
        self.assertEqual(self.sepset("learn", cases, *arrows).stderr, "")
        self.assertEqual(self.sepset("learn", cases, *arrows, "-o", "net.sep").stderr, "")
        text = self.read("net.sep")
        # The two groups' doses, the level's line and spread, and the tables of day and late.
        wanted = [0, 1, 3, 1, 0, 2, 1, 1 / 3, 1 / 3, 1 / 3, 0.4, 0.6]
        numbers = re.findall(r"-?\d[\d.e-]*", text[text.index("dose ~") :])
        for got, value in zip(numbers, wanted, strict=True):
            self.assertAlmostEqual(float(got), value, delta=0.08)
        got = self.ask("net.sep", "probability(group == b)", "--observe", "dose=1.5")
        self.assertAlmostEqual(got["value"], 0.5, delta=0.05)

    def test_too_many_blanks_for_an_exact_fit(self):
        draws = random.Random(1)
        rows = [[dose, level, *draws.choices("abcdef", k=4)] for _, dose, level in doses()]
        rows[0] = ["", rows[0][1], "", "", "", ""]
        cases = self.write("gaps.csv", as_csv(["dose", "level", *"pqrs"], rows))
        warning = self.sepset("learn", cases, "--require", "dose->level", "-o", "net.sep").stderr
        self.assertRegex(warning, "(?s)not exact.*lacks 'dose'")
        self.assertIn("not exact", self.read("net.sep"))

    def test_a_row_of_empty_cells_needs_no_weight(self):
        rows = [[*row, 2] for row in garden(300)]
        model = self.write("m.sep", "var cloudy, rain, wet\ncloudy -> rain -> wet\n")
        self.write("clean.csv", as_csv([*NAMES, "n"], rows))
        self.write("gap.csv", as_csv([*NAMES, "n"], [*rows[:9], [""] * 5, *rows[9:]]))
        for command in (("learn",), ("indep", model, "--list", "--cases")):
            clean, gap = (
                self.json(*command, f, "--weights", "n") for f in ("clean.csv", "gap.csv")
            )
            self.assertEqual(gap, clean)

    def test_too_little(self):
        for text in ("", "a,b\n", "a\nx\ny\n", "a,a\nx,y\ny,x\n", "a,b\nx,y\n"):
            self.refusal("learn", self.write("little.csv", text))

    def test_statements_against_cases(self):
        def tested(model):
            path = self.write("m.sep", "var cloudy, rain, sprinkler, wet\n" + model)
            return self.json("indep", path, "--list", "--cases", self.cases)["statements"]

        true = tested("cloudy -> rain -> wet; cloudy -> sprinkler -> wet")
        self.assertEqual([s["adjusted_p_value"] > 0.05 for s in true], [True, True])
        false = tested("cloudy -> rain -> wet; cloudy -> sprinkler")
        self.assertEqual([s["adjusted_p_value"] > 0.05 for s in false], [True, False])
        hidden = tested("var h\nh -> cloudy; h -> rain; rain -> wet; rain -> sprinkler")
        self.assertIsNone(hidden[0]["p_value"])
        self.assertIn("'h'", hidden[0]["untested"])

    def test_a_sparse_statement_is_tested_by_pairs(self):
        draw = random.Random(3).randrange
        rows = [[draw(3) for _ in range(8)] for _ in range(200)]
        cases = self.write(
            "x.csv", as_csv([*(f"x[{i}]" for i in range(8)), "y"], [[*row, row[5]] for row in rows])
        )
        model = self.write("m.sep", "var x[8] : 0..2\nvar y")
        got = self.json("indep", model, "x", "y", "--cases", cases)
        self.assertEqual((got["pairs"], got["least_independent"]), (8, ["x[5]", "y"]))
        self.assertLess(got["p_value"], 1e-50)
        narrow = self.write("n.sep", "var x[8] : 0..1\nvar y")
        self.assertIn("not a state", self.refusal("indep", narrow, "x", "y", "--cases", cases))

    def test_a_question_about_measurements(self):
        cases = self.write("doses.csv", as_csv(["group", "dose", "level"], doses()))
        model = self.write("m.sep", "var group, dose, level\ngroup -> dose -> level")
        got = self.json("indep", model, "group", "level", "--given", "dose", "--cases", cases)
        self.assertEqual((got["value"], got["test"], got["p_value"] > 0.01), (True, "f", True))
        got = self.json("indep", model, "dose", "level", "--cases", cases)
        self.assertEqual(got["test"], "partial_correlation")
        self.assertAlmostEqual(got["statistic"], math.sqrt(13 / 14), 1)


if __name__ == "__main__":
    unittest.main()

import itertools
import json
import random
import re
import unittest

from harness import ROOT, CommandTest
from jsonschema import Draft202012Validator

SCHEMA = json.loads((ROOT / "schema/effect.schema.json").read_text())
FORK = "var x, y, z\nz -> x -> y; z -> y"
DOOR = "var x, z, y\nx -> z -> y; x <-> y"
NAPKIN = "var w, z, x, y\nw -> z -> x -> y; w <-> x; w <-> y"
# P(y = 1 | do(x)) is (0.5 + 0.25) / 2 for x = 0, and (1 + 0.5) / 2 for x = 1.
FORK_ROWS = "0,0,0,3\n0,0,1,3\n0,1,1,2\n1,0,0,3\n1,0,1,1\n1,1,0,2\n1,1,1,2\n"
FORK_EFFECT = {"0": {"0": 0.625, "1": 0.375}, "1": {"0": 0.25, "1": 0.75}}


def value_of(formula, states, rows):
    """Reads a printed formula over binary variables, and evaluates it on (states, weight) rows."""
    tokens = re.findall(r"Σ_\{.*?\}|Σ_\S+|P\(.*?\)|[][/]", formula)

    def mass(names, states):
        return sum(w for row, w in rows if all(row[n.rstrip("'")] == states[n] for n in names))

    def product(at, states):
        value = 1.0
        while at < len(tokens) and tokens[at] != "]":
            names = re.findall(r"[a-z]\w*'*", tokens[at])
            if tokens[at].startswith("Σ"):
                assert not set(names) & set(states), f"{formula} takes a name twice"
                settings = itertools.product((0, 1), repeat=len(names))
                terms = [
                    product(at + 1, states | dict(zip(names, s, strict=True))) for s in settings
                ]
                return value * sum(term for term, _ in terms), terms[0][1]
            divides = tokens[at] == "/"
            factor, at = single(at + divides, states)
            value = value / factor if divides else value * factor
        return value, at

    def single(at, states):
        if tokens[at] == "[":
            value, at = product(at + 1, states)
            return value, at + 1
        names, given = (re.findall(r"[a-z]\w*'*", part) for part in tokens[at].partition("|")[::2])
        return mass(names + given, states) / mass(given, states), at + 1

    return product(0, states)[0]


class Effect(CommandTest):
    def effect(self, text, *arguments, status=0):
        got = self.json("effect", self.write("m.sep", text), *arguments, status=status)
        Draft202012Validator(SCHEMA).validate(got)
        return got

    def cases(self, text):
        return "--cases", self.write("c.csv", text), "--weights", "n"

    def refused(self, text, *arguments, status=2):
        return self.refusal("effect", self.write("m.sep", text), *arguments, status=status)

    def test_no_set_differs_from_the_empty_set(self):
        Draft202012Validator.check_schema(SCHEMA)
        self.assertEqual(self.effect("var x, y\nx -> y", "x", "y")["adjustment_sets"], [[]])
        self.assertEqual(self.effect(FORK, "x", "y")["adjustment_sets"], [["z"]])
        got = self.effect(FORK, "x", "y", "--exclude", "z")
        self.assertEqual(got["adjustment_sets"], [])
        self.assertEqual((got["identifiable"], got["formula"]), (False, None))
        self.assertEqual(got["hedge"], {"forest": ["x", "y"], "subforest": ["y"]})

    def test_a_proposed_set(self):
        model = "var x, y, a, b, m, d\na -> x -> y -> d; a -> m; b -> m; b -> y"
        self.assertTrue(self.effect(model, "x", "y", "--given", "")["valid"])
        self.assertEqual(self.effect(model, "x", "y", "--given", "m")["path"], list("xamby"))
        got = self.effect(model, "x", "y", "--given", "d")
        self.assertEqual((got["valid"], got["forbidden"]), (False, ["d"]))
        got = self.effect(model, "x", "y", "--given", "b")
        self.assertEqual(got["formula"], "Σ_b P(y | x, b) P(b)")

    def test_formulas(self):
        for model, formula in [
            (DOOR, "Σ_z P(z | x) Σ_x' P(y | x', z) P(x')"),
            (NAPKIN, "[Σ_w P(x, y | w, z) P(w)] / [Σ_w P(x | w, z) P(w)]"),
            ("var x, y\ny -> x", "P(y)"),
            (
                "var x, `x'`, y\nx -> `x'` -> y; x <-> y",
                "Σ_x' P(x' | x) Σ_x'' P(y | x'', x') P(x'')",
            ),
        ]:
            self.assertEqual(self.effect(model, "x", "y")["formula"], formula)

    def test_the_printed_formula_is_the_one_evaluated(self):
        draw = random.Random(3)
        names = ["a", "b", "x", "c", "d", "y"]
        formulas = set()
        for _ in range(150):
            edges = [f"{a} -> {b}" for a, b in itertools.pairwise(names)]
            edges += [
                f"{a} -> {b}" for a, b in itertools.combinations(names, 2) if draw.random() < 0.1
            ]
            far = [(a, b) for i, a in enumerate(names) for b in names[i + 2 :]]
            edges += [f"{a} <-> {b}" for a, b in draw.sample(far, 4)]
            model = f"var {', '.join(names)}\n" + "\n".join(edges)
            got = self.effect(model, "x", "y")
            if got["formula"] in formulas or not got["identifiable"]:
                continue
            formulas.add(got["formula"])
            states = itertools.product((0, 1), repeat=len(names))
            rows = [(dict(zip(names, s, strict=True)), draw.randint(1, 50)) for s in states]
            lines = [",".join(map(str, [*row.values(), n])) for row, n in rows]
            got = self.effect(model, "x", "y", *self.cases("\n".join(["a,b,x,c,d,y,n", *lines])))
            mean = sum(
                n * value_of(got["formula"], {"x": 1, "y": 0} | dict(key), rows)
                for key, n in self.tally(rows, got.get("arbitrary", [])).items()
            ) / sum(n for _, n in rows)
            self.assertAlmostEqual(got["effect"]["1"]["0"], mean, 12, got["formula"])
        self.assertGreater(len(formulas), 10)

    @staticmethod
    def tally(rows, names):
        counts: dict[object, int] = {}
        for row, n in rows:
            key = tuple((name, row[name]) for name in names)
            counts[key] = counts.get(key, 0) + n
        return counts

    def test_cases_as_people_save_them(self):
        clean = "z,x,y,n\n" + FORK_ROWS
        for text in [
            clean,
            "Visits\n\nZ;X;Y;n\r\n" + FORK_ROWS.replace(",", ";") + ";;;\n2;;0;0\n",
        ]:
            got = self.effect(FORK, "x", "y", *self.cases(text))
            self.assertEqual((got["effect"], got["cases"]), (FORK_EFFECT, 16))

    def test_a_column_of_counts_is_not_passed_over(self):
        model = self.write("m.sep", "var x, y\nx -> y")
        cases = ["--cases", self.write("t.csv", "x,y,Freq\n0,0,9\n0,1,1\n1,0,2\n1,1,8\n")]
        for command in [("effect", model, "x", "y"), ("fit", model), ("indep", model, "x", "y")]:
            self.assertIn("--weights 'Freq'", self.refusal(*command, *cases))
        for option, wanted in [("--weights", 0.8), ("--ignore", 0.5)]:
            got = self.json("effect", model, "x", "y", *cases, option, "Freq")
            self.assertAlmostEqual(got["effect"]["1"]["1"], wanted)

    def test_a_lacking_stratum_is_named(self):
        cases = self.cases("z,x,y,n\n" + FORK_ROWS + "2,0,1,16\n")
        got = self.effect(FORK, "x", "y", *cases, status=3)
        self.assertEqual(got["effect"], {"0": {"0": 0.3125, "1": 0.6875}})
        self.assertEqual(got["lacking"], {"1": "x = 1, z = 2"})
        self.assertIn(
            "x = 1, z = 2", self.sepset("effect", "m.sep", "x", "y", *cases, status=3).stderr
        )

    def test_a_state_that_never_occurs(self):
        cases = self.cases("z,x,y,n\n" + FORK_ROWS)
        got = self.effect(FORK.replace("x, y, z", "x, y\nvar z : 0..5"), "x", "y", *cases)
        self.assertEqual(got["effect"], FORK_EFFECT)
        got = self.effect(FORK.replace("z\n", "z : 0..2\n"), "x", "y", *cases, status=3)
        self.assertEqual((got["effect"]["1"]["2"], list(got["lacking"])), (0, ["2"]))

    def test_an_arbitrary_variable_takes_the_values_that_serve(self):
        rows = [
            (w, z, x, y) for w, z, x, y in itertools.product((0, 1), repeat=4) if z == 0 or w == 0
        ]
        text = "w,z,x,y,n\n" + "".join(
            f"{w},{z},{x},{y},{1 + y * (1 + z)}\n" for w, z, x, y in rows
        )
        got = self.effect(NAPKIN, "x", "y", *self.cases(text))
        self.assertEqual(got["arbitrary"], ["z"])
        self.assertAlmostEqual(got["effect"]["1"]["1"], 2 / 3)

    def test_columns_that_cannot_be_used(self):
        rows = FORK_ROWS.splitlines()
        self.assertIn(
            "'z' has no column", self.refused(FORK, "x", "y", *self.cases("q,x,y,n\n" + FORK_ROWS))
        )
        message = self.refused(FORK, "x", "y", *self.cases("z,x,y,n\n" + FORK_ROWS + ",1,1,1\n"))
        self.assertIn("c.csv:9: error: 'z' is blank in 1 row", message)
        spread = "z,x,y,n\n" + "".join(f"{i / 7},{i % 2},1,1\n" for i in range(50))
        self.assertIn("'z' holds measurements", self.refused(FORK, "x", "y", *self.cases(spread)))
        # The nearer set {v} has blanks, so {z} serves.
        model = "var x, y, z, v\nz -> x -> y; z -> v -> y"
        cases = self.cases("z,x,y,n,v\n" + "".join(f"{row},{row[0].strip('1')}\n" for row in rows))
        self.assertEqual(self.effect(model, "x", "y")["formula"], "Σ_v P(y | x, v) P(v)")
        got = self.effect(model, "x", "y", *cases)
        self.assertEqual((got["formula"], got["effect"]), ("Σ_z P(y | x, z) P(z)", FORK_EFFECT))
        self.assertIn("'v' is blank", self.refused(model, "x", "y", "--given", "v", *cases))

    def test_cases_cannot_give_what_is_not_identifiable(self):
        got = self.effect(FORK, "x", "y", "--exclude", "z", *self.cases("x,y,n\n0,0,1\n"), status=3)
        self.assertNotIn("effect", got)

    def test_a_measured_outcome_has_a_mean(self):
        cases = self.cases("z,x,y,n\n0,0,-1.5,3\n0,1,2.5,1\n1,0,0.5,1\n1,1,4.25,1\n1,1,3.75,2\n")
        got = self.effect(FORK, "x", "y", *cases)["mean"]
        self.assertAlmostEqual(got["0"], -0.5)
        self.assertAlmostEqual(got["1"], (2.5 + 11.75 / 3) / 2)

    def test_many_covariates_cost_only_their_rows(self):
        model = "var z[60], x, y\nx -> y\nplate i in 0..<60 { z[i] -> x; z[i] -> y }"
        lines = [",".join(f"z[{i}]" for i in range(60)) + ",x,y,n"]
        lines += [
            f"{','.join(f'{k:060b}')},{x},{x * (k % 2)},1" for k in range(100) for x in (0, 1)
        ]
        got = self.effect(model, "x", "y", *self.cases("\n".join(lines)))
        self.assertAlmostEqual(got["effect"]["1"]["1"], 0.5)

    def test_several_exposures(self):
        model = "var a[2], l, y\na[0] -> l -> a[1] -> y; a[0] -> y; l <-> y"
        states = itertools.product((0, 1), repeat=4)
        rows = "".join(f"{a},{v},{b},{y},{1 + 2 * y * a * b}\n" for a, v, b, y in states)
        got = self.effect(model, "a", "y", *self.cases("a[0],l,a[1],y,n\n" + rows))
        self.assertEqual(got["formula"], "Σ_l P(y | a[0], a[1], l) P(l | a[0])")
        self.assertEqual(
            {x: p["1"] for x, p in got["effect"].items()},
            {"0,0": 0.5, "0,1": 0.5, "1,0": 0.5, "1,1": 0.75},
        )

    def test_the_limit_is_reported(self):
        model = "var a[12], b[12], x, y\nx -> y\nplate i in 0..<12 { a[i] -> x; a[i] -> b[i] -> y }"
        got = self.effect(model, "x", "y")
        self.assertEqual(
            (len(got["adjustment_sets"]), got["adjustment_sets_complete"]), (1000, False)
        )
        self.assertIn("cut off: --limit", self.sepset("effect", "m.sep", "x", "y").stdout)
        got = self.effect(model, "x", "y", "--limit", 4096)
        self.assertEqual(len(set(map(tuple, got["adjustment_sets"]))), 4096)
        self.assertTrue(got["adjustment_sets_complete"])

    def test_a_deep_chain(self):
        model = (
            "const n = 100000\nvar v[n]\nplate i in 1..<n { v[i - 1] -> v[i] }\n"
            "v[50000] <-> v[n - 1]"
        )
        got = self.effect(model, "v[50000]", "v[99999]")
        self.assertRegex(got["formula"], r"^Σ_{(v\[\d+\])} P\(\1 \| v\[50000\]\) Σ_{v\[50000\]'} P")
        self.assertEqual((len(got["instruments"]), got["instruments_complete"]), (100, False))

    def test_a_row_of_numbers_shares_a_cause(self):
        model = "var r[2] : real\nr ~ MultiNormal([0, 0], [[1, 0.5], [0.5, 1]])"
        got = self.effect(model, "r[0]", "r[1]")
        self.assertEqual((got["causal_path"], got["formula"]), (False, "P(r[1])"))

    def test_undirected_terms_are_refused_where_they_matter(self):
        message = self.refused("var x, y, d, e\nx -> y -> d\nd -- e", "x", "y", status=3)
        self.assertIn("the undirected term over 'd' and 'e' at m.sep:3 bears on 'x'", message)
        self.assertTrue(
            self.effect("var x, y, d, e, f\nx -> y -> d; e -> d; e -- f", "x", "y")["identifiable"]
        )

    def test_evidence_plays_no_part(self):
        model = self.write("m.sep", "var x, y, c : bool\nx -> y -> c\nobserve c = true")
        done = self.sepset("effect", model, "x", "y")
        self.assertIn("evidence plays no part", done.stderr)
        self.assertIn("= P(y | x)", done.stdout)

    def test_wrong_questions(self):
        for arguments, message in [
            ((), "no exposure"),
            (("x",), "no outcome"),
            (("x", "x"), "'x' is both an exposure and an outcome"),
            (("x", "y", "--exclude", "y"), "'y' is both an outcome and unobserved"),
            (
                ("x", "y", "--given", "z", "--exclude", "z"),
                "'z' is both adjusted for and unobserved",
            ),
            (("x", "yy"), "'yy'"),
        ]:
            self.assertIn(message, self.refused(FORK, *arguments))

    def test_the_marks_of_a_diagram(self):
        text = (
            "dag { x [exposure] y [outcome] u [latent] z [adjusted] u -> x u -> z -> y x -> y %s }"
        )
        got = self.json("effect", self.write("g.dagitty", text % ""))
        self.assertEqual(
            (got["adjustment_sets"], got["given"], got["valid"]), ([["z"]], ["z"], True)
        )
        self.assertNotIn("valid", self.json("effect", "g.dagitty", "z", "y"))
        selected = self.write("s.dagitty", text % "s [selected] y -> s")
        self.assertIn("selected by 's'", self.refusal("effect", selected, status=3))


if __name__ == "__main__":
    unittest.main()

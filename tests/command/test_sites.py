"""Variables whose states are sites, against the same models over plain numbers."""

import itertools
import json
import math
import unittest

from harness import CommandTest

HEIGHT, WIDTH = 15, 19  # past the size up to which springs are whole tables
NOISE = "fn noise(i) = sqrt(i + 2) * 1013 % 1\n"
SPRINGS = {
    "quadratic": "0.1 * (dr - 2.3)^2 + 0.3 * (dc + 4)^2",
    "stiff": "40 * (dr - 1)^2 + 900 * dc^2",
    "linear": "0.7 * abs(dr) + 0.2 * abs(dc - 3) + 5",
    "one axis": "(dc - 1)^2",
    "not convex": "min(dr^2, 9) + cos(dc)",
    "truncated": "0.2 * min(dr^2 + (dc - 2)^2, 20)",
    "euclidean": "sqrt(dr^2 + dc^2)",
    "limited": "if abs(dr - 2) <= 1 and dc > 0 then dc^2 / 4 else inf",
    "no spring": "0.01 * dr * dc + 0.1 * r * (dc > 0)",
}


def chain(form, sites, strength=8, more=""):
    """Four parts in a tree. `more` may use link(p, q) and row(p)."""
    row, col = ("p.row", "p.col") if sites else (f"floor(p / {WIDTH})", f"p % {WIDTH}")
    return f"""{NOISE}
        var at[4] : {f"grid({HEIGHT}, {WIDTH})" if sites else f"0..<{HEIGHT * WIDTH}"}
        fn row(p) = {row}
        fn col(p) = {col}
        fn form(dr, dc, r) = {form}
        fn link(p, q) = form(row(p) - row(q), col(p) - col(q), row(p))
        plate i in 0..3 {{ energy {strength} * noise(row(at[i]) * 31 + col(at[i]) + 700 * i) }}
        plate (i, j) in [[1, 0], [1, 2], [3, 1]] {{ energy link(at[i], at[j]) }}
        {more}"""


def number_of(place):
    return place[0] * WIDTH + place[1]


class Sites(CommandTest):
    def compare(self, form, **options):
        sites = self.write("sites.sep", chain(form, True, **options))
        plain = self.write("plain.sep", chain(form, False, **options))
        found, wanted = (self.ask(model, "map(at)") for model in (sites, plain))
        self.assertTrue(found["exact"])
        self.assertAlmostEqual(found["energy"], wanted["energy"], 8)
        self.assertEqual(
            list(map(number_of, found["assignment"]["at"])), wanted["assignment"]["at"]
        )
        found, wanted = (self.ask(model, "marginals(at)") for model in (sites, plain))
        self.assertTrue(found["exact"])
        for own, other in zip(found["marginals"]["at"], wanted["marginals"]["at"], strict=True):
            for p, q in zip(own.values(), other.values(), strict=True):
                self.assertTrue(math.isclose(p, q, rel_tol=1e-8, abs_tol=1e-280), (p, q))
        found, wanted = (self.ask(model, "log_z()")["value"] for model in (sites, plain))
        self.assertAlmostEqual(found, wanted, 8)

    def test_springs_of_every_form(self):
        for name, form in SPRINGS.items():
            with self.subTest(name):
                self.compare(form)

    def test_energies_far_beyond_the_range_of_a_weight(self):
        self.compare(SPRINGS["stiff"], strength=5000)

    def test_terms_on_one_pair_add_up(self):
        for more in (
            "energy 0.2 * (row(at[0]) - row(at[1]))^2",
            "require abs(col(at[2]) - col(at[1])) <= 2",
            "require at[1] != at[3]",
            "factor 2 + sin(row(at[2]) - row(at[1]))",
            "plate i in 0..3 { require (row(at[i]) + col(at[i])) % 5 == i }",
        ):
            with self.subTest(more):
                self.compare(SPRINGS["quadratic"], more=more)

    def test_other_queries_and_engines(self):
        sites = self.write("sites.sep", chain(SPRINGS["quadratic"], True))
        plain = self.write("plain.sep", chain(SPRINGS["quadratic"], False))
        for query, key in (
            ("probability(row(at[0]) < 5)", "value"),
            ("map(at[2])", "energy"),
            ("map(at) using jt", "energy"),
            ("map(at) using trws", "energy"),
            ("log_z() using jt", "value"),
        ):
            with self.subTest(query):
                self.assertAlmostEqual(self.ask(sites, query)[key], self.ask(plain, query)[key], 7)
        found, wanted = (self.ask(m, "mean(r = row(at[3]))")["mean"]["r"] for m in (sites, plain))
        self.assertAlmostEqual(found, wanted, 8)

    def test_a_site_is_given_by_its_place(self):
        model = self.write("m.sep", chain(SPRINGS["quadratic"], True))
        wanted = self.ask(
            self.write("p.sep", chain(SPRINGS["quadratic"], False)),
            f"map(at | at[2] = {number_of([3, 4])})",
        )["energy"]
        self.write("one.json", '{"at[2]": [3, 4]}')
        self.write("all.json", '{"at": [null, null, [3, 4], null]}')
        for query, *arguments in (
            ("map(at | at[2] = [3, 4])",),
            ("map(at)", "--observe", "at[2]=[3,4]"),
            ("map(at)", "--evidence", "one.json"),
            ("map(at)", "--evidence", "all.json"),
        ):
            found = self.ask(model, query, *arguments)
            self.assertEqual(found["assignment"]["at"][2], [3, 4])
            self.assertAlmostEqual(found["energy"], wanted, 9)
        places = [[0, 1], [2, 3], [4, 5], [14, 18]]
        self.assertEqual(self.ask(model, f"map(at | at = {places})")["assignment"]["at"], places)
        self.assertIn("not a state", self.refusal("run", model, "--observe", "at[2]=[15,0]"))

    def test_sites_index_arrays_and_meet_a_plate_s(self):
        costs = [[(3 * r + 5 * c) % 7 + r / 10 for c in range(4)] for r in range(3)]
        model = self.write(
            "m.sep",
            f"""const G = grid(3, 4)\nconst cost = {costs}\nvar a, b : G
            energy cost[a] + 2 * cost[b]\nrequire a != b
            plate p in G if p.col == 0 {{ energy 9 * (a == p) }}""",
        )
        places = list(itertools.product(range(3), range(4)))
        least = min(
            costs[a[0]][a[1]] + 2 * costs[b[0]][b[1]] + 9 * (a[1] == 0)
            for a, b in itertools.permutations(places, 2)
        )
        self.assertAlmostEqual(self.ask(model, "map()")["energy"], least, 12)

    def test_sites_of_a_volume(self):
        model = """var a, b : grid(6, 7, 8)\nenergy (a.slice - 1)^2 + (a.row - 2)^2 + (a.col - 3)^2
            energy (b.slice - a.slice - 3)^2 + (b.row - a.row + 1)^2 + abs(b.col - a.col - 4)"""
        found = self.ask(self.write("m.sep", model), "map()")
        self.assertEqual(found["assignment"], {"a": [1, 2, 3], "b": [4, 1, 7]})

    def test_springs_stay_with_bp_under_several_queries(self):
        queries = "query best = map(at)\nquery where = marginals(at)"
        model = self.write("m.sep", chain(SPRINGS["quadratic"], True, more=queries))
        for answer in self.json("run", model)["queries"].values():
            self.assertEqual((answer["engine"], answer["exact"]), ("bp", True))
        self.assertNotIn("picks jt", self.sepset("check", model).stdout)

    def test_files_and_stored_results(self):
        queries = (
            "query best = map(at)\nquery where = marginals(at)\nquery few = sample(at, count = 2)"
        )
        model = self.write("m.sep", chain(SPRINGS["quadratic"], True, more=queries))
        self.sepset("run", model, "--out", "out")
        for name, shape in (
            ("best", "(4, 2, )"),
            ("where", "(4, 15, 19, )"),
            ("few", "(2, 4, 2, )"),
        ):
            self.assertIn(shape.encode(), (self.folder / f"out/{name}.at.npy").read_bytes()[:128])
        self.assertTrue((self.folder / "out/where.at.png").exists())
        self.sepset("test", model, "--update")
        self.sepset("test", model)
        stored = json.loads(self.read("m.expected.json"))
        stored["queries"]["best"]["assignment"]["at"][0][1] ^= 1
        self.write("m.expected.json", json.dumps(stored))
        self.sepset("test", model, status=1)

    def test_a_picture_of_many_pixels_needs_no_table(self):
        model = """var a, b : grid(300, 400)\nenergy abs(a.row - 100) + abs(a.col - 50)
            energy (b.row - a.row - 150)^2 + (b.col - a.col - 300)^2"""
        found = self.ask(self.write("m.sep", model), "map()", "--memory", "200M")
        self.assertEqual(found["assignment"], {"a": [100, 50], "b": [250, 350]})


if __name__ == "__main__":
    unittest.main()

"""Volumes, against the same models over one axis with their neighbours listed by definition."""

import itertools
import json
import unittest

from harness import CommandTest

NOISE = "fn noise(i) = sqrt(i + 2) * 1013 % 1\n"


def neighbours(shape, connect, wrap):
    sites = {site: i for i, site in enumerate(itertools.product(*map(range, shape)))}
    pairs = set()
    for site, step in itertools.product(sites, itertools.product((-1, 0, 1), repeat=3)):
        moved = zip(site, step, shape, strict=True)
        other = tuple((a + d) % n if wrap and n > 2 else a + d for a, d, n in moved)
        if other in sites and 0 < sum(map(abs, step)) <= {6: 1, 18: 2, 26: 3}[connect]:
            pairs.add(tuple(sorted((sites[site], sites[other]))))
    return sorted(pairs)


def flat(nested):
    if isinstance(nested, dict):
        return flat(list(nested.values()))
    return [x for item in nested for x in flat(item)] if isinstance(nested, list) else [nested]


class Volumes(CommandTest):
    def both(self, shape, connect, wrap, labels=2, weight="(0.5 + noise(i * j))"):
        depth, height, width = shape
        terms = (
            f"fn own(i, a) = 2 * noise(i * {labels} + a)\n"
            f"fn pair(i, j, a, b) = {weight} * {1.5 / connect} * min(abs(a - b), 2)\n"
        )
        self.write("pairs.json", json.dumps(neighbours(shape, connect, wrap)))
        volume = f"""{NOISE}{terms}
            const G = grid({list(shape)}, connect = {connect}, wrap = {json.dumps(wrap)})
            fn at(p) = (p.slice * {height} + p.row) * {width} + p.col
            var x[G] : 0..<{labels}
            plate p in G {{ energy own(at(p), x[p]) }}
            plate (p, q) in edges(G) {{ energy pair(at(p), at(q), x[p], x[q]) }}"""
        listed = f"""{NOISE}{terms}
            data joined = array("pairs.json")
            var x[{depth * height * width}] : 0..<{labels}
            plate i in 0..<len(x) {{ energy own(i, x[i]) }}
            plate (i, j) in joined {{ energy pair(i, j, x[i], x[j]) }}"""
        return self.write("volume.sep", volume), self.write("listed.sep", listed)

    def test_edges_are_each_neighbouring_pair_once(self):
        shapes = [(1, 3, 3), (3, 1, 4), (3, 4, 1), (2, 2, 3), (3, 2, 2), (2, 3, 2)]
        for case in itertools.product(shapes, (6, 18, 26), (False, True)):
            with self.subTest(case):
                got, wanted = (self.ask(model, "log_z()")["value"] for model in self.both(*case))
                self.assertAlmostEqual(got, wanted, 9)

    def test_the_cut_is_that_of_the_listed_graph(self):
        shapes = [(1, 6, 7), (5, 2, 6), (4, 7, 5)]
        for case in itertools.product(
            shapes, (6, 18, 26), (False, True), [2], ("1", "noise(i * j)")
        ):
            with self.subTest(case):
                models = self.both(*case)
                got, wanted = (self.ask(model, "map(x) using graph_cut") for model in models)
                self.assertAlmostEqual(got["energy"], wanted["energy"], 9)
                self.assertTrue(got["exact"])

    def test_a_cut_in_several_ranges_on_any_number_of_threads(self):
        volume, listed = self.both((70, 16, 16), 6, True)
        one, two = (self.ask(volume, "map(x)", "--threads", n) for n in (1, 2))
        self.assertEqual(one, two)
        self.assertEqual(
            flat(one["assignment"]["x"]), self.ask(listed, "map(x)")["assignment"]["x"]
        )

    def test_the_other_engines_agree_with_their_general_forms(self):
        for connect, wrap in itertools.product((6, 18, 26), (False, True)):
            models = self.both((4, 5, 6), connect, wrap, labels=3)
            for engine in ("bp", "mean_field"):
                got, wanted = (
                    flat(self.ask(m, f"marginals(x) using {engine}")["marginals"]["x"])
                    for m in models
                )
                self.assertLess(max(abs(a - b) for a, b in zip(got, wanted, strict=True)), 1e-3)
            best = self.ask(models[1], "map(x) using trws")
            for engine in ("trws", "expansion", "swap"):
                energy = self.ask(models[0], f"map(x) using {engine}")["energy"]
                self.assertTrue(best["lower_bound"] - 1e-9 <= energy < 1.01 * best["energy"])

    def test_index_plates_are_recognized(self):
        model = self.write(
            "plates.sep",
            """var x[4, 5, 6] : bool
            plate i in 1..3, j in 0..4, k in 1..5 {
              energy x[i, j, k] != x[i - 1, j, k]
              energy x[i, j, k] != x[i - 1, j, k - 1]
            }""",
        )
        self.assertIn("4 x 5 x 6 grid, 18-connected", self.sepset("check", model).stdout)

    def test_observed_voxels(self):
        volume, listed = self.both((4, 4, 4), 6, False)
        got = self.ask(volume, "map(x) using graph_cut", "--observe", "x[1,2,3]=1")
        wanted = self.ask(listed, "map(x)", "--observe", "x[27]=1")
        self.assertEqual(flat(got["assignment"]["x"]), wanted["assignment"]["x"])

    def test_the_means_of_a_membrane_are_those_of_its_factorization(self):
        text = f"""{NOISE}const G = grid(17, 16, 16)
            const hole = 0
            var x[G] : real
            plate p in G if p.slice >= hole {{ energy (x[p] - noise(p.slice + 9 * p.col))^2 }}
            plate (p, q) in edges(G) {{ energy 3 * (x[p] - x[q])^2 }}
            observe x[3, 4, 5] = 2"""
        model = self.write("membrane.sep", text)
        for hole in ("hole=0", "hole=16"):
            means = flat(self.ask(model, "mean(x)", "--set", hole)["mean"]["x"])
            wanted = flat(self.ask(model, "summary(x)", "--set", hole)["summary"]["x"])[::5]
            self.assertLess(max(abs(a - b) for a, b in zip(means, wanted, strict=True)), 1e-8)
        floating = self.write("floating.sep", text.replace("observe", "#"))
        asked = ("--query", "q = mean(x)", "--set", "hole=17")
        self.assertIn("improper", self.sepset("run", floating, *asked, status=3).stderr)

    def test_a_volume_is_shown_by_its_shares_and_its_slices(self):
        volume, _ = self.both((20, 6, 7), 6, False)
        shown = self.sepset("run", volume, "--query", "q = map(x)", "--out", "out").stdout
        self.assertIn("x: 20 x 6 x 7", shown)
        size = (self.folder / "out/q.x.png").read_bytes()[16:24]
        self.assertEqual((size[3], size[7]), (4 * 7 + 3 * 4, 4 * 6 + 3 * 4))


if __name__ == "__main__":
    unittest.main()

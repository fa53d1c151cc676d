"""What `check` says that `auto` will do is what `run` does."""

import random
import unittest
from collections import Counter

from harness import CommandTest

MAP = "map() using auto(effort = 0.01)"
QUERIES = [
    f"{query} using auto(effort = {effort})"
    for query, effort in [
        ("marginals()", 0.03),
        ("log_z()", 0.03),
        ("map()", 0.01),
        ("joint(x0[0, 0], x0[0, 1])", 0.001),
        ("sample(x0, count = 2)", 0.01),
    ]
]


def random_model(rng: random.Random) -> str:
    """Grids side by side: narrow or too wide, fit for a cut or not, perhaps with zeros."""
    lines = []
    for g in range(rng.choice([1, 1, 2, 3])):
        rows, cols = rng.choice([(2, 3), (3, 5), (2, 510), (26, 26)])
        coupling = rng.choice([0.2, 0.2, -0.15])
        lines += [
            f"const G{g} = grid({rows}, {cols}, connect = {rng.choice([4, 8])})",
            f"var x{g}[G{g}] : 0..<{rng.choice([2, 2, 2, 3])}",
            f"plate p in G{g} {{ energy x{g}[p] * 0.1 * "
            f"((p.row * {rng.randint(1, 9)} + p.col) % 3 - 1) }}",
            f"plate (p, q) in edges(G{g}) {{ energy {coupling} * (x{g}[p] != x{g}[q]) }}",
        ]
        if rng.random() < 0.3:
            lines.append(f"require x{g}[0, 0] <= x{g}[1, 1]")
        if rng.random() < 0.3:
            lines.append(f"observe x{g}[1, 0] = 1")
    return "\n".join(lines) + "\n"


class Plans(CommandTest):
    def engines(self, model: str, *queries: str) -> list[str]:
        arguments = [model, "--memory", "64M", *(word for q in queries for word in ("--query", q))]
        plans = self.json("check", *arguments)["queries"]
        answers = self.json("run", *arguments)["queries"]
        self.assertEqual(list(plans), list(answers))
        for name, plan in plans.items():
            answer = answers[name]
            # "trws+expansion": the optimizer that it starts with, and one that improved on it.
            self.assertEqual(plan["engine"], answer["engine"].split("+")[0], name)
            if plan["fits"] or plan.get("parts", -1) == plan.get("exact_parts"):
                self.assertTrue(answer["exact"], name)
            elif name != "map":  # whose bound may yet prove it
                self.assertFalse(answer["exact"], name)
        return [plan["engine"] + (" apart" if "parts" in plan else "") for plan in plans.values()]

    def test_random_models(self) -> None:
        seen: Counter[str] = Counter()
        for seed in range(24):
            rng = random.Random(seed)
            with self.subTest(seed=seed):
                model = self.write("m.sep", random_model(rng))
                seen.update(self.engines(model, MAP))
                seen.update(self.engines(model, *rng.sample(QUERIES, 2)))
        for engine in ["jt", "importance", "bp", "gibbs", "graph_cut", "trws"]:
            self.assertIn(engine, seen)
            self.assertIn(engine + " apart", seen)

    def test_a_map_shares_the_tree_of_the_queries_beside_it(self) -> None:
        chain = "var x[9000] : bool\nplate i in 1..<9000 { energy x[i] != x[i - 1] }\n"
        model = self.write("m.sep", chain)
        self.assertEqual(self.engines(model, "map()"), ["bp"])
        self.assertEqual(self.engines(model, "map()", "log_z()"), ["jt", "jt"])
        self.assertEqual(self.engines(model, "map()", "log_z(| x[0] = true)"), ["bp", "bp"])


if __name__ == "__main__":
    unittest.main()

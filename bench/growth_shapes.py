"""The shapes that growth.py runs, and their made-up data.

A shape is a function of the size N, named as its model in growth/. It returns the arrays that the
model reads, with None for a blank. A model that has a statement for each of N things is returned
as text instead.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

Arrays = dict[str, Any]
Maker = Callable[[int, Random], Arrays]


@dataclass(frozen=True)
class Shape:
    make: Maker
    needs: int  # the exponent of N in the time of the best method known
    commands: list[str]
    observed: str  # the array, or the dict, whose items are the columns of --cases
    size: int  # the usual N, where there is no file to say so


SHAPES: dict[str, Shape] = {}


def shape(needs: int, commands: str, observed: str = "", size: int = 0) -> Callable[[Maker], Maker]:
    def add(make: Maker) -> Maker:
        SHAPES[make.__name__] = Shape(make, needs, commands.split(), observed, size)
        return make

    return add


def flip(rng: Random, p: float) -> int:
    return int(rng.random() < p)


def binomial(rng: Random, n: int, p: float) -> int:
    return sum(flip(rng, p) for _ in range(n))


def poisson(rng: Random, rate: float) -> int:
    count = 0
    while (rate := rate - rng.expovariate(1)) > 0:
        count += 1
    return count


def pick(rng: Random, weights: Sequence[float]) -> int:
    return rng.choices(range(len(weights)), weights)[0]


def normals(rng: Random, n: int, sd: float = 1) -> list[float]:
    return [rng.gauss(0, sd) for _ in range(n)]


def dirichlet(rng: Random, n: int, weight: float) -> list[float]:
    draws = [rng.gammavariate(weight, 1) for _ in range(n)]
    total = sum(draws)
    return [x / total for x in draws]


def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


# Models from textbooks and from other tools' galleries.


@shape(1, "run")
def lda(n: int, rng: Random) -> Arrays:
    topics = [dirichlet(rng, 60, 0.2) for _ in range(3)]
    shares = [dirichlet(rng, 3, 0.5) for _ in range(n)]
    return {"word": [[pick(rng, topics[pick(rng, s)]) for _ in range(40)] for s in shares]}


@shape(1, "run fit test")
def naive_bayes(n: int, rng: Random) -> Arrays:
    def word(label: int) -> int:
        return 4 * int(n * rng.random() ** 3) + (label if flip(rng, 0.3) else rng.randrange(4))

    labels = [rng.randrange(4) for _ in range(n)]
    return {
        "word": [[word(label) for _ in range(30)] for label in labels],
        "label": [label if d % 3 else None for d, label in enumerate(labels)],
    }


@shape(1, "run fit cases test", "right")
def dina(n: int, rng: Random) -> Arrays:
    needs = [{j % 5, *rng.sample(range(5), j // 7)} for j in range(20)]
    pupils = [{k for k in range(5) if flip(rng, 0.6)} for _ in range(n)]
    return {
        "needs": [[k in item for k in range(5)] for item in needs],
        "right": [[flip(rng, 0.9 if item <= has else 0.2) for item in needs] for has in pupils],
    }


@shape(1, "run fit")
def item_response(n: int, rng: Random) -> Arrays:
    items = [(rng.uniform(0.7, 2), rng.gauss(0, 1)) for _ in range(20)]
    return {"right": [[flip(rng, sigmoid(a * (x - b))) for a, b in items] for x in normals(rng, n)]}


@shape(2, "run fit")
def block_model(n: int, rng: Random) -> Arrays:
    def link(i: int, j: int) -> int:
        return 0 if i == j else flip(rng, 0.5 if i % 3 == j % 3 else 0.1)

    return {"link": [[link(i, j) for j in range(n)] for i in range(n)]}


@shape(1, "run")
def trueskill(n: int, rng: Random) -> Arrays:
    skill = normals(rng, n, 8)
    pairs = [rng.sample(range(n), 2) for _ in range(5 * n)]
    return {"games": [sorted(pair, key=lambda i: rng.gauss(-skill[i], 4)) for pair in pairs]}


@shape(2, "run fit cases", "count")
def n_mixture(n: int, rng: Random) -> Arrays:
    cover = normals(rng, n)
    animals = [poisson(rng, math.exp(2 + 0.5 * x)) for x in cover]
    return {"cover": cover, "count": [[binomial(rng, k, 0.4) for _ in range(3)] for k in animals]}


@shape(1, "run fit cases test", "seen")
def recapture(n: int, rng: Random) -> Arrays:
    def history(x: float) -> list[int]:
        alive = 1
        return [1] + [
            flip(rng, 0.6 * (alive := alive * flip(rng, sigmoid(1 + 0.5 * x)))) for _ in range(9)
        ]

    weight = normals(rng, n)
    return {"weight": weight, "seen": [history(x) for x in weight]}


@shape(3, "run fit cases test", "reported")
def epidemic(n: int, rng: Random) -> Arrays:
    ill = [3]
    for _ in range(11):
        ill.append(binomial(rng, n - sum(ill), 1 - math.exp(-1.8 * ill[-1] / n)))
    return {"reported": [binomial(rng, k, 0.5) for k in ill]}


@shape(1, "run fit cases test", "meter")
def factorial_hmm(n: int, rng: Random) -> Arrays:
    power = [1, 1.7, 2.5, 3.1, 4.6, 5.2, 7.3, 9.9]
    on, meter = [flip(rng, 0.5) for _ in power], []
    for _ in range(n):
        on = [x ^ flip(rng, 0.05) for x in on]
        meter.append(rng.gauss(sum(w * x for w, x in zip(power, on, strict=True)), 0.5))
    return {"meter": meter}


@shape(1, "run fit cases test", "y")
def semi_markov(n: int, rng: Random) -> Arrays:
    z, levels = 0, list[int]()
    while len(levels) < 500:
        z = (z + rng.randint(1, 2)) % 3
        levels += [z] * (1 + poisson(rng, n / (6, 4, 3)[z]))
    return {"y": [rng.gauss(level, 0.7) for level in levels[:500]]}


@shape(2, "run fit cases test", "letter")
def profile_hmm(n: int, rng: Random) -> Arrays:
    profile = [dirichlet(rng, 4, 0.3) for _ in range(n)]
    column, letters = 0, []
    for _ in range(n):
        step = pick(rng, [0.05, 0.9, 0.04, 0.01])
        column = min(column + step, n - 1)
        letters.append(pick(rng, profile[column]) if step else rng.randrange(4))
    return {"profile": profile, "letter": letters}


@shape(1, "run fit cases test", "allele")
def haplotypes(n: int, rng: Random) -> Arrays:
    panel = [[flip(rng, 0.3) for _ in range(200)] for _ in range(n)]
    gaps = [rng.expovariate(1) for _ in range(200)]
    source, alleles = 0, []
    for site, gap in enumerate(gaps):
        source = source if flip(rng, math.exp(-0.05 * gap)) else rng.randrange(n)
        alleles.append(panel[source][site] ^ flip(rng, 0.02) if site % 5 else None)
    return {"panel": panel, "gap": gaps, "allele": alleles}


@shape(1, "run fit cases test", "base")
def phylogeny(n: int, rng: Random) -> Arrays:
    nodes = [[rng.randrange(4) for _ in range(300)]]
    for i in range(1, 2 * n - 1):
        nodes.append([rng.randrange(4) if flip(rng, 0.12) else b for b in nodes[(i - 1) // 2]])
    return {"base": [[None] * 300] * (n - 1) + nodes[n - 1 :]}


@shape(2, "run cases", "finding")
def diagnosis(n: int, rng: Random) -> Arrays:
    causes = [set(rng.sample(range(n), rng.randint(2, 20))) for _ in range(4 * n)]
    findings = [1] * 12 + [0 if f % 10 == 0 else None for f in range(12, 4 * n)]
    return {
        "strength": [[rng.uniform(0.1, 0.8) if d in of else 0 for d in range(n)] for of in causes],
        "finding": findings,
    }


@shape(2, "run")
def smokers(n: int, rng: Random) -> Arrays:
    return {"friends": [[1 if flip(rng, 2 / n) else None for _ in range(n)] for _ in range(n)]}


@shape(1, "run cases test", "v")
def boltzmann(n: int, rng: Random) -> Arrays:
    return {
        "w": [normals(rng, 10, 0.3) for _ in range(n)],
        "v": [flip(rng, 0.5) if i % 2 else None for i in range(n)],
    }


@shape(3, "run")
def queens(n: int, rng: Random) -> Arrays:
    return {}


@shape(2, "run cases test", "shown")
def minesweeper(n: int, rng: Random) -> Arrays:
    mines = set(rng.sample([(i, j) for i in range(8) for j in range(n)], 8 * n // 6))

    def shown(i: int, j: int) -> int | None:
        near = sum((i + a, j + b) in mines for a in (-1, 0, 1) for b in (-1, 0, 1))
        return near if (i, j) not in mines and flip(rng, 0.3) else None

    return {"shown": [[shown(i, j) for j in range(n)] for i in range(8)]}


@shape(1, "run fit cases test", "seen")
def queue(n: int, rng: Random) -> Arrays:
    lengths = [n // 4]
    for _ in range(199):
        lengths.append(min(max(lengths[-1] + poisson(rng, 2.2) - binomial(rng, 4, 0.5), 0), n))
    return {"seen": [rng.gauss(k, 3) for k in lengths]}


@shape(1, "run cases", "positive")
def pooled_tests(n: int, rng: Random) -> Arrays:
    infected = set(rng.sample(range(n), 3 * n // 100))
    order = [*range(n), *rng.sample(range(n), n)]
    pools = [order[k : k + 10] for k in range(0, 2 * n, 10)]
    results = [flip(rng, 0.95 if infected & set(pool) else 0.02) for pool in pools]
    return {"pools": pools, "positive": results}


@shape(1, "run")
def volatility(n: int, rng: Random) -> Arrays:
    h = 0.0
    return {"y": [rng.gauss(0, math.exp((h := rng.gauss(0.95 * h, 0.3)) / 2)) for _ in range(n)]}


@shape(3, "run fit test")
def gaussian_process(n: int, rng: Random) -> Arrays:
    xs = [rng.uniform(0, 10) for _ in range(n)]
    return {
        "x": xs,
        "y": [rng.gauss(math.sin(x), 0.3) if i % 10 else None for i, x in enumerate(xs)],
    }


@shape(1, "fit")
def factorization(n: int, rng: Random) -> Arrays:
    taste, trait = ([normals(rng, 3) for _ in range(count)] for count in (n, n // 2))
    pairs = [(u, f) for u in range(n) for f in rng.sample(range(n // 2), 20)]
    means = [sum(taste[u][k] * trait[f][k] for k in range(3)) for u, f in pairs]
    return {"pairs": pairs, "rating": [rng.gauss(mean, 0.5) for mean in means]}


# Shapes that each need one mechanism of the compiler or the planner.


@shape(1, "run fit cases test", "y")
def sparse_chain(n: int, rng: Random) -> Arrays:
    level, z = normals(rng, n), 0
    path = [z := (z + pick(rng, [0.2, 0.5, 0.3])) % n for _ in range(1000)]
    return {"level": level, "y": [rng.gauss(level[k], 0.5) for k in path]}


@shape(1, "run cases test", "y")
def population(n: int, rng: Random) -> Arrays:
    return {"y": [binomial(rng, 6, 0.2 * flip(rng, 0.4)) for _ in range(n)]}


@shape(2, "run fit cases test", "y")
def dice(n: int, rng: Random) -> Arrays:
    return {"y": [rng.gauss(sum(rng.randint(1, 6) for _ in range(n)), 1.5)]}


@shape(2, "run cases test", "sign")
def logistic(n: int, rng: Random) -> Arrays:
    return {
        "w": [round(w, 2) for w in normals(rng, n + 10)],
        "sign": [None] * n + [flip(rng, 0.4) for _ in range(10)],
    }


@shape(2, "run cases test", "y")
def two_changes(n: int, rng: Random) -> Arrays:
    return {"y": [poisson(rng, (18, 8, 25)[3 * t // n]) for t in range(n)]}


@shape(1, "run cases test", "y")
def shared_parents(n: int, rng: Random) -> Arrays:
    xs = normals(rng, n)
    return {"x": xs, "y": [rng.gauss(0.5 + 1.2 * x, 1) for x in xs]}


@shape(1, "run test")
def one_sum(n: int, rng: Random) -> Arrays:
    return {}


@shape(1, "run test")
def window(n: int, rng: Random) -> Arrays:
    return {}


def chain(n: int, statement: str) -> str:
    """A chain of separate variables, and a statement about each link from v{i} to v{j}."""
    link = "var v{j} : bool\nv{j} ~ Bernoulli(if v{i} then 0.9 else 0.2)\n" + statement
    links = "".join(link.format(i=i, j=i + 1) for i in range(n - 1))
    return f"var v0 : bool\nv0 ~ Bernoulli(0.5)\n{links}query last = marginals(v{n - 1})\n"


@shape(1, "run test", size=1000)
def assertions(n: int, rng: Random) -> Arrays:
    return {"text": chain(n, "assert not separated(v{i}, v{j})\n")}


@shape(1, "run test", size=300)
def joints(n: int, rng: Random) -> Arrays:
    return {"text": chain(n, "query q{i} = joint(v{i}, v{j})\n") + f"observe v{n - 1} = true\n"}


@shape(1, "cases", "row", size=500)
def unmatched_columns(n: int, rng: Random) -> Arrays:
    return {"text": chain(n, ""), "row": {"v0": 1} | {f"note_{i}": 0 for i in range(n)}}

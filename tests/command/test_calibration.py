"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman 2018).

Where the truth is drawn from the prior and the data from the truth, the posterior probability of
lying below the truth is uniform. The simulations here share no code with the program.
"""

import json
import math
import random
import unittest

from harness import SANITIZED, CommandTest

ROUNDS = 30 if SANITIZED else 200
ENGINE = "gibbs(chains = 1, burn_in = 200, sweeps = 400)"


def poisson(chance, rate):
    count, time = 0, 0.0
    while (time := time + chance.expovariate(rate)) < 1:
        count += 1
    return count


def distance_from_uniform(values):
    """Kolmogorov's statistic, which exceeds 1.95 once in a thousand times."""
    n = len(values)
    gaps = (max(u - i / n, (i + 1) / n - u) for i, u in enumerate(sorted(values)))
    return max(gaps) * math.sqrt(n)


def funnel(chance):
    mu, tau = chance.gauss(0, 2), abs(chance.gauss(0, 1.5))
    theta = [chance.gauss(mu, tau) for _ in range(6)]
    return {"mu": mu, "tau": tau, "theta[0]": theta[0]}, [chance.gauss(t, 1) for t in theta]


FUNNEL = """
var mu, theta[6], y[6] : real
var tau : positive
mu ~ Normal(0, 2)
tau ~ Normal(0, 1.5)
plate j in 0..5 { theta[j] ~ Normal(mu, tau); y[j] ~ Normal(theta[j], 1) }
"""


def regression(chance):
    a, b, precision = chance.gauss(0, 3), chance.gauss(1, 1), chance.gammavariate(3, 1 / 2)
    data = [chance.gauss(a + b * i, precision**-0.5) for i in range(5)]
    return {"a": a, "b": b, "precision": precision}, data


REGRESSION = """
var a, b, mean_at[5], y[5] : real
var precision : positive
a ~ Normal(0, 3)
b ~ Normal(1, 1)
precision ~ Gamma(3, 2)
plate i in 0..4 { mean_at[i] := a + b * i; y[i] ~ Normal(mean_at[i], 1 / sqrt(precision)) }
"""


def switching(chance):
    stay, low, extra = (
        chance.betavariate(4, 2),
        chance.gammavariate(2, 1),
        chance.gammavariate(6, 1),
    )
    busy, data = chance.random() < 0.5, []
    for _ in range(12):
        data.append(poisson(chance, low + busy * extra))
        busy = busy == (chance.random() < stay)
    return {"stay": stay, "low": low, "extra": extra}, data


SWITCHING = """
var stay : probability
var low, extra : positive
var busy[12] : bool
var y[12] : int
stay ~ Beta(4, 2)
low ~ Gamma(2, 1)
extra ~ Gamma(6, 1)
busy[0] ~ Bernoulli(0.5)
plate t in 1..11 { busy[t] ~ Bernoulli(if busy[t - 1] then stay else 1 - stay) }
plate t in 0..11 { y[t] ~ Poisson(low + busy[t] * extra) }
"""


def mixture(chance):
    shares = [chance.gammavariate(2, 1) for _ in range(3)]
    shift, scale = chance.gauss(0, 0.5), chance.uniform(0.5, 1.5)
    labels = chance.choices(range(3), shares, k=10)
    truth = {"share[0]": shares[0] / sum(shares), "shift": shift, "scale": scale}
    return truth, [chance.gauss(shift + 3 * k, scale) for k in labels]


MIXTURE = """
var share : simplex(3)
var shift, y[10] : real
var scale : positive
var label[10] : 0..2
share ~ Dirichlet([2, 2, 2])
shift ~ Normal(0, 0.5)
scale ~ Uniform(0.5, 1.5)
plate i in 0..9 { label[i] ~ share; y[i] ~ Normal(shift + 3 * label[i], scale) }
"""


class Calibration(CommandTest):
    def distances(self, model, simulate):
        chance = random.Random(1)
        found: dict[str, list[float]] = {}
        for seed in range(ROUNDS):
            truth, data = simulate(chance)
            self.write("m.sep", f"{model}observe y = {json.dumps(data)}\n")
            events = ", ".join(f"e{k} = {v} < {x!r}" for k, (v, x) in enumerate(truth.items()))
            answer = self.ask("m.sep", f"mean({events}) using {ENGINE}", "--seed", seed)
            for name, p in zip(truth, answer["mean"].values(), strict=True):
                found.setdefault(name, []).append(p)
        return {name: distance_from_uniform(values) for name, values in found.items()}

    def test_the_truth_has_a_uniform_rank(self):
        for model, simulate in [
            (FUNNEL, funnel),
            (REGRESSION, regression),
            (SWITCHING, switching),
            (MIXTURE, mixture),
        ]:
            for name, distance in self.distances(model, simulate).items():
                with self.subTest(f"{simulate.__name__}: {name}"):
                    self.assertLess(distance, 2.2)

    def test_a_wrong_model_is_noticed(self):
        wrong = REGRESSION.replace("Gamma(3, 2)", "Gamma(3, 8)")
        self.assertGreater(self.distances(wrong, regression)["precision"], 2.2)


if __name__ == "__main__":
    unittest.main()

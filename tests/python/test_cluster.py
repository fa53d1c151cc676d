"""Dask DataFrames, on a cluster of two processes that the test starts."""

import itertools
import logging
import os
import signal
import unittest
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from package_harness import CLINIC, PackageTest

import sepset
from sepset import _dask

ROWS = 40_000  # more distinct ones than travel as counts
MIXTURE = """\
param share : simplex(2)
param centre[2] : real = [-1, 1]
param sd[2] : positive
var kind : 0..1
var x : real
kind ~ share
x ~ Normal(centre[kind], sd[kind])
"""


def measurements(rows=ROWS):
    rng = np.random.default_rng(1)
    high = rng.random(rows) < 0.3
    x = rng.normal(4 * high, 1)
    # Some partitions lack a state, and only the last has blanks.
    town = np.sort(rng.choice(["Bergen", "Oslo", "Tromsø"], rows))
    sick = (rng.random(rows) < 1 / (1 + np.exp(1 - x))).astype(object)
    sick[-100:] = None
    frame = pd.DataFrame({"x": x, "town": town, "y": rng.normal(2 * x, 1), "sick": sick})
    return frame.set_axis(pd.RangeIndex(100, 100 + rows, name="id"))


def spread(frame, parts=4):
    return dd.from_pandas(frame, npartitions=parts)


class Cluster(PackageTest):
    @classmethod
    def setUpClass(cls):
        logging.disable(logging.CRITICAL)
        cls.enterClassContext(dask.config.set({"distributed.admin.tick.limit": "1h"}))
        cls.client = cls.enterClassContext(
            Client(
                n_workers=2,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.CRITICAL,
            )
        )

    def watch_exchanges(self, before_each=lambda number: None):
        """Returns a list that gets the size of each exchange's replies."""
        sizes, link_to, numbers = [], _dask.link_to, itertools.count()

        def watched_link(*arguments):
            exchange = link_to(*arguments)

            def watched(setup, requests):
                before_each(next(numbers))
                replies = exchange(setup, requests)
                sizes.append(sum(map(len, replies)))
                return replies

            return watched

        self.enterContext(mock.patch.object(_dask, "link_to", watched_link))
        return sizes

    def assert_same_fit(self, got, wanted, tolerance=1e-6):
        got, wanted = got.to_dict(), wanted.to_dict()
        self.assert_same(
            got | {"iterations": 0, "starts": 0}, wanted | {"iterations": 0, "starts": 0}, tolerance
        )

    def kill_a_worker(self):
        self.client.wait_for_workers(2)
        held = self.client.has_what()
        address = max(held, key=lambda worker: len(held[worker]))
        os.kill(self.client.run(os.getpid, workers=[address])[address], signal.SIGKILL)

    def test_a_sketch_is_fitted_from_statistics_alone(self):
        frame, sizes = measurements(), self.watch_exchanges()
        model = sepset.compile(
            "var town, y\nvar x : real\nvar sick : bool\nparam a, b : real\n"
            "town -> x -> y\nsick ~ Bernoulli(sigmoid(a + b * x))"
        )
        self.assert_same_fit(
            model.fit(spread(frame), pseudocount=1), model.fit(frame, pseudocount=1)
        )
        self.assertGreater(len(sizes), 5)
        self.assertLess(max(sizes[1:]), 20_000)  # the first surveys the columns

    def test_few_distinct_rows_travel_as_counts(self):
        cases = sepset.compile(CLINIC).ask("sample(smoke, cough, age, count = 100000)").to_frame()
        cases, sizes = cases.reset_index(drop=True), self.watch_exchanges()
        model = sepset.compile("var age, smoke, cough\nage -> smoke -> cough")
        self.assertEqual(model.fit(spread(cases)).to_dict(), model.fit(cases).to_dict())
        self.assertLess(sum(sizes), 20_000)

    def test_a_fit_outlives_a_worker(self):
        frame, model = measurements()[["x"]], sepset.compile(MIXTURE)
        sizes = self.watch_exchanges(lambda number: number == 8 and self.kill_a_worker())
        self.assert_same_fit(model.fit(spread(frame), starts=1), model.fit(frame, starts=1))
        self.assertGreater(len(sizes), 10)

    def test_answers_are_lazy_and_the_same(self):
        frame = measurements(600)[["x", "town"]]
        model = sepset.compile(MIXTURE).fit(frame[["x"]]).model
        for query in ("marginals(kind)", "sample(kind)"):
            lazy = model.ask_cases(spread(frame), query, echo="town")
            self.assertIsInstance(lazy, dd.DataFrame)
            wanted = model.ask_cases(frame, query, echo="town")
            pd.testing.assert_frame_equal(
                lazy.compute(), wanted, check_dtype=False, check_exact=True
            )

    def test_answers_outlive_a_worker(self):
        model = sepset.compile(CLINIC)
        cases = model.ask("sample(smoke, cough, count = 5000)").to_frame().reset_index(drop=True)
        answers = model.ask_cases(spread(cases, 8), "map(lung, age)").persist()
        answers.partitions[0].compute()
        self.kill_a_worker()
        pd.testing.assert_frame_equal(answers.compute(), model.ask_cases(cases, "map(lung, age)"))

    def test_a_worker_compiles_the_model_once(self):
        self.client.wait_for_workers(2)
        self.client.run(lambda: _dask._model_of.cache_clear())
        cases = spread(pd.DataFrame({"age": [0, 1, 2] * 100}), 20)
        self.assertEqual(
            len(sepset.compile(CLINIC).ask_cases(cases, "marginals(lung)").compute()), 300
        )
        misses = self.client.run(lambda: _dask._model_of.cache_info().misses)
        self.assertEqual(max(misses.values()), 1)

    def test_errors_and_warnings_reach_the_client(self):
        cases = spread(pd.DataFrame({"age": [0, 1, 2, 1, 1, 9, 0, 0]}))
        with self.refuses("(?s)'9' is not a state of 'age'.*index 5.*partition 2"):
            sepset.compile(CLINIC).ask_cases(cases, "marginals(lung)").compute()
        with self.refuses("memory:6: error: '9' is not a state of 'age'"):
            sepset.compile("var age, b : 0..2\nage -> b").fit(cases)
        with self.refuses("takes no Dask DataFrame"):
            sepset.learn(cases)
        sepset.compile(CLINIC).ask_cases(
            cases.partitions[0], "marginals(lung)", engine="mean_field"
        ).compute()
        self.assertIn("approximate in 2 of the rows", str(self.client.get_events("warn")))

    def test_partitions_whose_columns_differ(self):
        frame = measurements(4000)[["x", "y"]]
        model = sepset.compile("var x, y : real\nx -> y")

        def of(*parts):
            return dd.from_delayed(list(map(dask.delayed, parts)), frame[:0], verify_meta=False)

        parts = frame[:2000], frame[2000:3000][["y", "x"]], frame[3000:][["x"]]
        fit = model.fit(pd.concat(parts))
        self.assert_same_fit(model.fit(of(*parts)), fit)
        pd.testing.assert_frame_equal(
            fit.model.ask_cases(of(*parts), "log_z()").compute(),
            fit.model.ask_cases(pd.concat(parts), "log_z()"),
        )
        with self.refuses("a partition has the column 'z'"):
            model.fit(of(frame, frame.assign(z=1)))

    def test_without_a_cluster(self):
        frame, model = measurements()[["x", "y"]], sepset.compile("var x, y\nx -> y")
        for scheduler in ("synchronous", "threads"):
            with dask.config.set(scheduler=scheduler):
                self.assert_same_fit(model.fit(spread(frame, 3)), model.fit(frame))


if __name__ == "__main__":
    unittest.main()

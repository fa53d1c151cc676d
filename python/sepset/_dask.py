"""Cases in a Dask DataFrame. Each task can be run again, so a worker may be lost at any time."""

import functools
import importlib.util
import itertools
import threading
from collections.abc import Callable
from typing import Any

import dask
import dask.dataframe

from . import _core
from ._cells import Columns, columns_of
from ._errors import Error, SepsetWarning, refusal, warn
from ._inputs import Limits
from ._tables import TableRequest, answer_table

_unpacking = threading.Lock()


@functools.lru_cache(maxsize=4)
def _model_of(packed: bytes, limits: Limits) -> _core.Model:
    """Once in each process. The model keeps its plans."""
    return _core.unpack(packed, [], limits.of_call())


def _for_task(limits: Limits) -> Limits:
    """Dask runs a task on each core itself."""
    return limits._replace(threads=limits.threads or 1)


def _warn_client(text: str) -> None:
    if importlib.util.find_spec("distributed"):
        importlib.import_module("distributed").warn(text, SepsetWarning)
    else:
        warn(text)


def _rows_before(partitions: list[Any]) -> list[int]:
    lengths = dask.compute(*map(dask.delayed(len), partitions))
    return list(itertools.accumulate(lengths[:-1], initial=0))


def _aligned(frame: Any, columns: Any) -> Any:
    """Dask does not hold a partition to the columns that it has been told of."""
    if frame.columns.equals(columns):
        return frame
    if strangers := [name for name in frame.columns if name not in columns]:
        raise refusal(f"a partition has the column '{strangers[0]}', but the DataFrame has not")
    return frame.reindex(columns=columns)


def _partitions(frame: Any) -> list[Any]:
    return [dask.delayed(_aligned)(partition, frame.columns) for partition in frame.to_delayed()]


def _answer_partition(
    frame: Any, packed: bytes, call: "_Call", number: int, rows_before: int
) -> Any:
    with _unpacking:
        model = _model_of(packed, call.limits)
    try:
        limits = call.limits.of_call(time_limit=call.time_limit)
        return answer_table(model, frame, call.request, limits, rows_before, _warn_client)
    except Error as error:
        error.args = (f"{error}\n   = note: in partition {number}",)
        raise


class _Call:
    """Not a tuple, which Dask would take apart."""

    def __init__(self, request: TableRequest, limits: Limits, time_limit: float | None) -> None:
        self.request, self.limits, self.time_limit = request, _for_task(limits), time_limit


def answer_partitions(
    model: _core.Model, frame: Any, request: TableRequest, limits: Limits, time_limit: float | None
) -> Any:
    own = limits.of_call(time_limit=time_limit)
    model = model.ready(own)
    meta = answer_table(model, frame._meta, request, own)
    header = [str(name).strip() for name in frame.columns]
    *_, draws = request.table(model, header).lay_out(own, False)
    partitions = _partitions(frame)
    before = _rows_before(partitions) if draws else [0] * len(partitions)
    packed, call = dask.delayed(bytes)(model.pack()), _Call(request, limits, time_limit)
    answers = [
        dask.delayed(_answer_partition)(partition, packed, call, number, before[number])
        for number, partition in enumerate(partitions)
    ]
    divisions = frame.divisions if frame.known_divisions else None
    return dask.dataframe.from_delayed(answers, meta, divisions=divisions, verify_meta=False)


class _Shard:
    """A partition with its plan. If Dask moves it or spills it, it plans again."""

    def __init__(self, columns: Columns, rows_before: int, threads: int | None) -> None:
        self._arguments = columns, rows_before, threads
        self._shard = _core.Shard(columns, rows_before)
        self._limits = _for_task(Limits(1, threads, None)).of_call()

    def reply(self, setup: bytes, request: bytes) -> bytes:
        return self._shard.reply(setup, request, self._limits)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shard, self._arguments

    def __sizeof__(self) -> int:
        """So that the scheduler brings a task to the shard, and not the shard to a task."""
        cells = (own[1] if isinstance(own, tuple) else own for _, own in self._arguments[0])
        return 32 * sum(map(len, cells))


def _make_shard(frame: Any, rows_before: int, threads: int | None) -> _Shard:
    return _Shard(columns_of(frame, "cases="), rows_before, threads)


def link_to(frame: Any, threads: int | None) -> Callable[[bytes, list[bytes]], list[bytes]]:
    """The `exchange` of a ShardLink. The shards stay on their workers while it lives."""
    partitions = list(dask.persist(*_partitions(frame)))
    pairs = zip(partitions, _rows_before(partitions), strict=True)
    shards = dask.persist(*(dask.delayed(_make_shard)(*pair, threads) for pair in pairs))
    reply = dask.delayed(_Shard.reply)

    @functools.cache
    def held(setup: bytes) -> Any:
        return dask.delayed(bytes)(setup).persist()

    def exchange(setup: bytes, requests: list[bytes]) -> list[bytes]:
        pairs = zip(shards, itertools.cycle(requests))
        tasks = [reply(shard, held(setup), request) for shard, request in pairs]
        return list(dask.compute(*tasks, optimize_graph=False))

    return exchange

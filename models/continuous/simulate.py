"""Writes the made-up data in data/. The posteriors should cover the numbers here."""

import csv
import math
import random
from collections.abc import Iterable
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "data"


def save(name: str, rows: Iterable[Iterable[object]]) -> None:
    with (FOLDER / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def orchards(chance: random.Random) -> None:
    """Grafts that took. The log odds are 0.8 on average, and differ by 0.6 between orchards."""
    rows: list[list[object]] = [["orchard", "grafts", "took"]]
    for name, grafts in zip("ABCDEFGHIJ", [4, 60, 12, 35, 6, 80, 25, 9, 48, 15], strict=True):
        p = 1 / (1 + math.exp(-chance.gauss(0.8, 0.6)))
        rows.append([name, grafts, sum(chance.random() < p for _ in range(grafts))])
    save("orchards", rows)


def heating(chance: random.Random) -> None:
    """Gas burnt in a day: 62 kWh at 0 degrees, and 3.5 less for each degree. Some are blank."""
    rows: list[list[object]] = [["outside", "gas"]]
    for day in range(30):
        outside = round(chance.gauss(6, 4), 1)
        gas = round(62 - 3.5 * outside + chance.gauss(0, 4) + (45 if day == 11 else 0), 1)
        rows.append([outside if day != 20 else "", gas if day < 28 else ""])
    save("heating", rows)


def leaks(chance: random.Random) -> None:
    """Burst pipes: 5 a month until month 22, and 2 from then on."""
    rows: list[list[object]] = [["month", "bursts"]]
    for month in range(1, 41):
        count, time = 0, 0.0
        while (time := time + chance.expovariate(5 if month < 22 else 2)) < 1:
            count += 1
        rows.append([month, count])
    save("leaks", rows)


def buoy(chance: random.Random) -> None:
    """A drifting buoy's distance from shore, in metres. The radio fails for four hours."""
    rows: list[list[object]] = [["hour", "fix"]]
    position, speed = 100.0, 8.0
    for hour in range(24):
        rows.append([hour, round(chance.gauss(position, 10), 1) if not 10 <= hour < 14 else ""])
        position, speed = position + speed, chance.gauss(speed, 1.5)
    save("buoy", rows)


def traverse(chance: random.Random) -> None:
    """Taped distances, good to 5 cm, between six pegs."""
    pegs = [(0, 0), (40, 0), (62, 25), (45, 55), (8, 50), (28, 26)]
    rows: list[list[object]] = [["from", "to", "metres"]]
    for i, a in enumerate(pegs):
        for j, b in enumerate(pegs[:i]):
            if math.dist(a, b) < 60:
                rows.append([j, i, round(chance.gauss(math.dist(a, b), 0.05), 2)])
    save("traverse", rows)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for make in (orchards, heating, leaks, buoy, traverse):
        make(random.Random(1))


if __name__ == "__main__":
    main()

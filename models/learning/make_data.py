"""Writes the made-up data in data/. The numbers here are the ones that the fits should find."""

import csv
import math
import random
from collections.abc import Iterable
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "data"


def save(name: str, rows: Iterable[Iterable[object]]) -> None:
    with (FOLDER / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def clinic(chance: random.Random) -> None:
    """Patients, with one cough in ten not recorded."""
    rows: list[list[object]] = [["smoker", "bronchitis", "cough", "airflow"]]
    for _ in range(400):
        smoker = chance.random() < 0.3
        ill = chance.random() < (0.4 if smoker else 0.1)
        cough = chance.choices(["none", "mild", "bad"], [1, 4, 5] if ill else [7, 2, 1])[0]
        words = ["yes" if flag else "no" for flag in (smoker, ill)]
        airflow = round(chance.gauss(2.6 if ill else 3.5, 0.5), 2)
        rows.append([*words, cough if chance.random() > 0.1 else "", airflow])
    save("clinic", rows)


def pebbles(chance: random.Random) -> None:
    """Two kinds: in one, longer pebbles are wider, and in the other they are narrower."""
    rows: list[list[object]] = [["length", "width"]]
    for _ in range(200):
        length, width, slope = (30, 20, 0.6) if chance.random() < 0.6 else (44, 14, -0.3)
        extra = chance.gauss(0, 4)
        rows.append([round(length + extra, 1), round(chance.gauss(width + slope * extra, 1.5), 1)])
    save("pebbles", rows)


def calls(chance: random.Random) -> None:
    """Calls to a help desk: 4 a day in quiet spells, and 11 in busy ones."""
    rows: list[list[object]] = [["day", "calls"]]
    busy = False
    for day in range(1, 201):
        busy = chance.random() < (0.8 if busy else 0.1)
        count, time = 0, 0.0
        while (time := time + chance.expovariate(11 if busy else 4)) < 1:
            count += 1
        rows.append([day, count])
    save("calls", rows)


def verdicts(chance: random.Random) -> None:
    """Each rater's chances of saying spam to ham, and to spam. Nobody sees every message."""
    raters = {"Ana": (0.05, 0.95), "Ben": (0.1, 0.6), "Cy": (0.4, 0.9), "Di": (0.15, 0.85)}
    rows: list[list[object]] = [["message", "rater", "verdict"]]
    for message in range(1, 201):
        spam = chance.random() < 0.35
        for rater, says_spam in raters.items():
            if chance.random() < 0.85:
                verdict = "spam" if chance.random() < says_spam[spam] else "ham"
                rows.append([f"m{message}", rater, verdict])
    save("verdicts", rows)


def sentences(chance: random.Random) -> None:
    """Tagged sentences, in which some words can be a noun or a verb. The last has no tags."""
    words = {
        "article": ["the", "a"],
        "noun": ["dog", "cook", "fish", "watch", "crew"],
        "verb": ["sees", "cook", "fish", "watch"],
    }
    rows: list[list[object]] = [["sentence", "word", "tag"]]
    for number in range(1, 41):
        tags = ["article", "noun", "verb"] + chance.choice([[], ["noun"], ["article", "noun"]])
        rows += [[number, chance.choice(words[tag]), tag] for tag in tags]
    rows += [[41, word, ""] for word in ("the", "fish", "watch", "a", "cook")]
    save("sentences", rows)


def grain(chance: random.Random) -> None:
    """A draw from an Ising model on a torus, with couplings of 0.6 across and 0.15 down."""
    n = 64
    s = [[chance.choice([-1, 1]) for _ in range(n)] for _ in range(n)]
    for _ in range(500):
        for r in range(n):
            for c in range(n):
                field = 0.6 * (s[r][c - 1] + s[r][(c + 1) % n])
                field += 0.15 * (s[r - 1][c] + s[(r + 1) % n][c])
                s[r][c] = 1 if chance.random() < 1 / (1 + math.exp(-2 * field)) else -1
    pixels = bytes(255 * (spin > 0) for row in s for spin in row)
    (FOLDER / "grain.pgm").write_bytes(f"P5 {n} {n} 255\n".encode() + pixels)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for make in (clinic, pebbles, calls, verdicts, sentences, grain):
        make(random.Random(1))


if __name__ == "__main__":
    main()

"""Writes the images in data/. Needs NumPy, Pillow and scikit-image. Credits: docs/images.md."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from skimage import data

FOLDER = Path(__file__).resolve().parent / "data"


def photograph(name: str) -> Image.Image:
    return Image.open(Path(data.data_dir) / f"{name}.png")


def save(name: str, image: Image.Image) -> None:
    image.save(FOLDER / f"{name}.png", optimize=True)


def grey(values: NDArray[np.float64]) -> Image.Image:
    return Image.fromarray(np.clip(np.round(values), 0, 255).astype(np.uint8))


def shapes(random: np.random.Generator) -> None:
    """A black and white picture with a fifth of its pixels flipped."""
    picture = Image.new("1", (192, 128))
    pen = ImageDraw.Draw(picture)
    pen.ellipse((12, 14, 92, 94), fill=1)
    pen.ellipse((36, 38, 68, 70), fill=0)
    pen.polygon([(140, 10), (180, 84), (100, 84)], fill=1)
    pen.rectangle((24, 104, 168, 115), fill=1)
    clean = np.asarray(picture)
    save("shapes", Image.fromarray(clean ^ (random.random(clean.shape) < 0.2)))


def blocks(random: np.random.Generator) -> None:
    """Overlapping rectangles in the grey levels 48, 96, ..., 192, under Gaussian noise."""
    levels = np.full((64, 64), 48.0)
    levels[8:36, 6:34] = 144
    levels[24:54, 22:48] = 96
    levels[10:44, 42:58] = 192
    save("blocks", grey(levels + random.normal(0, 22, levels.shape)))


def strokes() -> None:
    """A photograph, and a copy with green strokes on the object and blue ones around it."""
    photo = photograph("coffee").reduce(3)
    save("coffee", photo)
    pen = ImageDraw.Draw(photo)
    pen.line(
        [(70, 22), (122, 24), (100, 70), (56, 76), (48, 98), (90, 118), (136, 98), (146, 60)],
        fill=(0, 255, 0),
        width=3,
    )
    pen.line([(40, 8), (8, 60), (16, 126)], fill=(0, 0, 255), width=3)
    pen.line([(150, 8), (190, 50), (170, 126), (140, 129)], fill=(0, 0, 255), width=3)
    save("coffee_strokes", photo)


def scratches() -> None:
    """A photograph with parts lost, and a mask that is white on them."""
    photo = photograph("camera").crop((128, 48, 384, 304)).reduce(4)
    mask = Image.new("1", photo.size)
    pen = ImageDraw.Draw(mask)
    pen.line([(2, 10), (61, 40)], fill=1, width=3)
    pen.line([(4, 58), (50, 3)], fill=1, width=2)
    pen.rectangle((40, 50, 48, 56), fill=1)
    photo.paste(255, mask=mask)
    save("scratched", photo)
    save("scratches", mask)


def vessel(random: np.random.Generator) -> None:
    """A coiled tube at grey level 160 in a volume at 96, under Gaussian noise."""
    z, y, x = np.indices((32, 40, 40))
    inside = np.hypot(y - 20 - 10 * np.sin(z / 5), x - 20 - 10 * np.cos(z / 5)) < 6.5
    levels = 96 + 64 * inside + random.normal(0, 40, inside.shape)
    np.save(FOLDER / "vessel.npy", np.clip(np.round(levels), 0, 255).astype(np.uint8))


def sky(random: np.random.Generator) -> None:
    """Sixty stars at random, and five in a zigzag."""
    zigzag = np.array([[30, 34], [53, 47], [38, 64], [57, 80], [32, 94]])
    stars = np.vstack([zigzag, random.random((60, 2)) * [96, 128]])
    row, col = np.indices((96, 128))
    light = np.max([np.exp(-((row - r) ** 2 + (col - c) ** 2) / 4) for r, c in stars], axis=0)
    save("sky", grey(20 + 210 * light + random.normal(0, 6, light.shape)))


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    shapes(random)
    blocks(random)
    vessel(random)
    sky(random)
    save("coins", photograph("coins").reduce(2))
    strokes()
    scratches()
    for name in ("motorcycle_left", "motorcycle_right"):
        save(name, photograph(name).convert("L").reduce(3))


if __name__ == "__main__":
    main()

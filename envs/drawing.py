"""Frames of the worlds, as RGB arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

SIZE = 320
INK, FAINT, BLUE, GREEN, RED = "#222222", "#dddddd", "#0072b2", "#009e73", "#d55e00"


def draw_bandit(
    probabilities: np.ndarray, outcomes: np.ndarray, shown: np.ndarray, choice: int
) -> np.ndarray:
    """Draw each arm's win probability and last outcome, with a frame around the choice."""
    image, pen = _canvas("bars: win probability; discs: last outcomes")
    width = SIZE / len(outcomes)
    for arm, outcome in enumerate(outcomes):
        centre = (arm + 0.5) * width
        top = 200 - 160 * probabilities[arm]
        pen.rectangle([centre - 0.3 * width, top, centre + 0.3 * width, 200], fill=BLUE)
        colour = FAINT if not shown[arm] else GREEN if outcome > 0 else RED
        _disc(pen, centre, 255, min(0.3 * width, 24), colour)
        if arm == choice:
            pen.rectangle([arm * width, 220, (arm + 1) * width - 1, 290], outline=INK, width=2)
    return np.array(image)


def draw_point_mass(
    position: Sequence[float], target: Sequence[float], friction: float, reach: float
) -> np.ndarray:
    """Draw the first two axes, from -reach to reach."""
    image, pen = _canvas(f"friction {friction:g}")
    middle = SIZE / 2
    pen.line([0, middle, SIZE, middle], fill=FAINT)
    pen.line([middle, 0, middle, SIZE], fill=FAINT)
    for point, radius, colour in ((target, 11, GREEN), (position, 7, BLUE)):
        x, y = np.clip([*point, 0.0][:2], -reach, reach) * middle / reach
        _disc(pen, middle + x, middle - y, radius, colour)
    return np.array(image)


def draw_places(
    layout: Mapping[str, tuple[int, int]], player: int, marked: int, meaning: str
) -> np.ndarray:
    """Draw named places at their (column, row), the player in one, and another marked green."""
    image, pen = _canvas(f"green: {meaning}")
    for index, (name, (column, row)) in enumerate(layout.items()):
        x, y = 60 + 100 * column, 110 + 100 * row
        pen.rectangle([x - 48, y - 48, x + 48, y + 48], fill=GREEN if index == marked else FAINT)
        pen.text((x - 42, y - 44), name, fill=INK)
        if index == player:
            _disc(pen, x, y, 16, BLUE)
    return np.array(image)


def draw_two_step(place: int, probabilities: Sequence[float]) -> np.ndarray:
    """Draw the three states with the player in one, and each second choice's win probability."""
    image, pen = _canvas("blue: the present state; bars: win probability")
    centres = [(160, 80), (80, 190), (240, 190)]
    pen.line([centres[1], centres[0], centres[2]], fill=INK)
    for index, centre in enumerate(centres):
        _disc(pen, *centre, 28, BLUE if index == place else FAINT)
    for x, probability in zip((50, 85, 210, 245), probabilities, strict=True):
        pen.rectangle([x, 305 - 80 * probability, x + 25, 305], fill=GREEN)
    return np.array(image)


def draw_factors(sizes: Sequence[int], states: Sequence[int]) -> np.ndarray:
    """Draw a bar for each factor, with its present state marked."""
    image, pen = _canvas("a bar a factor; blue: its state")
    height = (SIZE - 40) / len(sizes)
    for row, (size, state) in enumerate(zip(sizes, states, strict=True)):
        top, bottom, width = 30 + row * height, 30 + (row + 0.8) * height, SIZE / size
        pen.rectangle([0, top, SIZE, bottom], fill=FAINT)
        pen.rectangle([state * width, top, (state + 1) * width, bottom], fill=BLUE)
    return np.array(image)


def _canvas(caption: str) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (SIZE, SIZE), "white")
    pen = ImageDraw.Draw(image)
    pen.text((8, 8), caption, fill=INK)
    return image, pen


def _disc(pen: ImageDraw.ImageDraw, x: float, y: float, radius: float, colour: str) -> None:
    pen.ellipse([x - radius, y - radius, x + radius, y + radius], fill=colour)

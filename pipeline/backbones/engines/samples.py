"""Inputs to prepare a network on, and which pictures are too unlike them. No user's footage shapes the features."""

import math

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msf.pipeline.backbones.engines.blueprint import Blueprint
from msf.pipeline.media.footage import Pixels

KINDS = ("sharp", "dark", "lettered", "soft", "sharp", "soft", "sharp", "sharp")
MOST_CONTRAST = 100  # a standard deviation, of 255
HARD_EDGE, HARD_EDGE_SHARE = 160, 0.02
FLAT_SHARE = 0.5


def sample_inputs(blueprint: Blueprint, *, pictures: int, seed: int) -> Tensor:
    """A batch with about that many pictures in all, or fewer large ones."""
    shape, random = blueprint.shape, np.random.default_rng(seed)
    if not blueprint.takes_pixels:
        return torch.from_numpy(_sounds(2, shape[0], random))
    count = max(2, min(pictures, pictures * 224**2 // math.prod(shape[:-1])))
    draw = _flow_pictures if blueprint.shows == "flow" else _photographs
    pixels = draw(count * math.prod(shape[:-3]), shape[-3], shape[-2], random)
    pixels[0, 0, :2] = [[0], [255]]  # so that the first layer sees its whole range
    return torch.from_numpy(pixels).view(count, *shape)


def _flow_pictures(count: int, height: int, width: int, random: np.random.Generator) -> NDArray[np.uint8]:
    """Patches of motion on a still or drifting ground, from faint to strong. Every other one is grey."""

    def noise(cells: int, channels: int = 1) -> NDArray[np.float64]:
        coarse = random.normal(size=(cells, cells, channels))
        return np.atleast_3d(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)).astype(np.float64)

    pictures = []
    for number, strength in enumerate(np.geomspace(2, 120, count)):
        cells, channels = int(random.integers(6, 40)), 3 if number % 2 else 1
        moving = (noise(int(random.integers(3, 12))) > random.uniform(-0.5, 1.2)) * (
            noise(cells) + noise(cells, channels)
        )
        field = cv2.GaussianBlur(moving + noise(3, channels) * random.uniform(0, 0.3), (0, 0), random.uniform(0.5, 2))
        pictures.append(np.broadcast_to(127.5 + strength * np.atleast_3d(field), (height, width, 3)))
    return np.stack(pictures).clip(0, 255).astype(np.uint8)


def _photographs(count: int, height: int, width: int, random: np.random.Generator) -> NDArray[np.uint8]:
    """Collages of the photographs that come with scikit-learn and Matplotlib."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image
    from sklearn.datasets import load_sample_images

    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as portrait:
        photographs = [*load_sample_images().images, np.asarray(portrait)]

    def crop() -> Pixels:
        photograph, share = photographs[random.integers(len(photographs))], random.uniform(0.25, 1)
        rows, columns = (int(side * share) for side in photograph.shape[:2])
        top, left = random.integers(np.subtract(photograph.shape[:2], (rows, columns)) + 1)
        part = np.asarray(cv2.resize(photograph[top : top + rows, left : left + columns], (width, height)), np.uint8)
        return part[..., random.permutation(3)] if random.random() < 0.5 else part

    def collage(kind: str) -> Pixels:
        picture = np.ascontiguousarray(crop())
        for _ in range(random.integers(12)):
            corners = (random.random(2) + random.normal(0, random.uniform(0.03, 0.25), (5, 2))) * (width, height)
            inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [corners.astype(np.int32)], [1]) > 0
            picture[inside] = crop()[inside] if random.random() < 0.5 else random.integers(256, size=3)
        if kind == "lettered":
            picture[: height // 8] = 0
            cv2.putText(picture, "Aa 0123", (0, height // 2), 0, random.uniform(0.4, 1.5), [255] * 3, 2)
        if kind == "soft":
            cv2.GaussianBlur(picture, (0, 0), 1.5, dst=picture)
        if kind == "dark":
            picture //= 6
        return picture

    return np.stack([collage(KINDS[number % len(KINDS)]) for number in range(count)])


def _sounds(count: int, length: int, random: np.random.Generator) -> NDArray[np.float32]:
    """Pulsing chirps in noise, from loud to faint."""
    times = np.linspace(0, 1, length)
    pitches = random.uniform(0.01, 1, (count, 1)) * length * times * (1 + times)
    sounds = np.sin(pitches) * np.sin(20 * times) ** 2 + random.normal(0, 0.05, (count, length))
    return np.asarray(sounds * np.geomspace(0.5, 0.01, count)[:, None], np.float32)


def is_harsh(pixels: NDArray[np.uint8]) -> bool:
    """Whether pictures are mostly black against white, or have many hard edges. Those overrun the 8-bit levels."""
    green = _green(pixels)
    changes = (cv2.absdiff(green[2:], green[:-2]), cv2.absdiff(green[:, 2:], green[:, :-2]))
    edges = sum(int(np.count_nonzero(change > HARD_EDGE)) for change in changes)
    return edges >= HARD_EDGE_SHARE * green.size or cv2.meanStdDev(green)[1].item() >= MOST_CONTRAST


def is_flat(pixels: NDArray[np.uint8]) -> bool:
    """Whether pictures are mostly of one shade. Among equal patches, rounding decides what a transformer attends to."""
    green = _green(pixels)[::4, ::4]
    return bool(np.bincount(green.ravel()).max() > FLAT_SHARE * green.size)


def _green(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Or grey, with the pictures one above another."""
    return np.ascontiguousarray(pixels[..., pixels.shape[-1] // 2]).reshape(-1, pixels.shape[-2])

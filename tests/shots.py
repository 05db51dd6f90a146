"""Scenes, bursts and tags for the tests of files and commands."""

import json
import shutil
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image
from simulate import BLACK_DN, RGGB, WHITE_DN, exif_tags, expose, mosaic, view, write_raw

import burstzoom
from burstzoom.core.tags import UNDEFINED, Tag
from burstzoom.files.read.frame import read_frame
from burstzoom.files.read.header import read_header

SIZE = (64, 96)


def scene(seed, size=SIZE):
    """Coloured blobs, a little larger than a sensor of `size` and twice as fine."""
    random = np.random.default_rng(seed)
    fine = (2 * size[1] + 32, 2 * size[0] + 32)
    blobs = [
        Image.fromarray(random.random((18, 24), np.float32)).resize(fine, Image.Resampling.BICUBIC) for _ in "LRGB"
    ]
    blobs = np.dstack(blobs).clip(0, 1)
    return 0.02 + 0.4 * blobs[..., :1] * (0.6 + 0.4 * blobs[..., 1:]) * [0.5, 1, 0.7]


LIGHT = scene(0)[: SIZE[0], : SIZE[1]]
COUNTS = expose(mosaic(LIGHT))
ONE_COUNT = 1 / (WHITE_DN - BLACK_DN)


def shoot(folder, names=3, *, seed=0, start_s=0, gap_s=0.1, exposure_s=0.004, size=SIZE, tags=None, pattern=RGGB):
    """Write a burst whose first frame is centred on the scene. Returns its paths."""
    names = [f"frame_{index}.dng" for index in range(names)] if isinstance(names, int) else names
    random, world = np.random.default_rng([seed, int(start_s or 0)]), scene(seed, size)
    paths = []
    for index, name in enumerate(names):
        light = view(world, size, 2, random.uniform(-2, 2, 2) * (index > 0), 0)
        taken_s = None if start_s is None else start_s + index * gap_s
        counts = expose(mosaic(light, pattern), random)
        paths.append(write_raw(folder / name, counts, exif_tags(taken_s, exposure_s) | (tags or {}), pattern))
    return paths


def enhance(inputs, output, **options):
    (outcome,) = burstzoom.enhance(inputs, output, **{"scale": 1, "device": "cpu"} | options)
    return outcome


def statuses(inputs, output, **options):
    outcomes = burstzoom.enhance(inputs, output, **{"scale": 1, "device": "cpu"} | options)
    return sorted((outcome.status, outcome.path.name if outcome.path else "") for outcome in outcomes)


def load(path):
    header = read_header(path)
    return read_frame(header, header.orientation)


def unpack(frame):
    """A frame's view as (channels, height, width) values from 0 to 1, and the colour of each."""
    rows, columns = (np.arange(length) % frame.colours.shape[1] for length in frame.quads)
    black_dn = frame.black_dn[:, None, None]
    planes = (frame.window() - black_dn) / (frame.white_dn - black_dn), frame.colours[:, rows[:, None], columns]
    pixels = (each.reshape(-1, 2, 2, *frame.quads).transpose(0, 3, 1, 4, 2) for each in planes)
    return [each.reshape(len(each), 2 * frame.quads[0], -1)[:, frame.view.rows, frame.view.columns] for each in pixels]


def opcode_list(*opcodes):
    bodies = (struct.pack(">4I", kind, 0x01030000, 1, len(body)) + body for kind, body in opcodes)
    return Tag(UNDEFINED, struct.pack(">I", len(opcodes)) + b"".join(bodies))


def gain_maps(gains_by_site, size=SIZE):
    """Android's lens shading: one map of (rows, columns) gains for each position in the quad."""
    opcodes = []
    for (top, left), gains in zip(np.ndindex(2, 2), gains_by_site):
        rows, columns = np.shape(gains)
        head = struct.pack(
            ">10I4dI", top, left, *size, 0, 1, 2, 2, rows, columns, 1 / (rows - 1), 1 / (columns - 1), 0, 0, 1
        )
        opcodes.append((9, head + np.asarray(gains, ">f4").tobytes()))
    return opcode_list(*opcodes)


def lens_opcodes(centre=(0.45, 0.55)):
    vignette = struct.pack(">7d", 0.5, 0.2, 0, 0, 0, *centre)
    warp = struct.pack(">I8d", 1, 1.0, -0.06, 0.01, 0, 0.004, -0.003, *centre)
    return opcode_list((3, vignette), (1, warp))


def exiftool(path, *options):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    return json.loads(subprocess.run(["exiftool", "-json", *options, path], capture_output=True, check=True).stdout)[0]

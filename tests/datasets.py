"""Small folders in the layouts of SyntheticBurst's validation set and of BurstSR."""

import pickle

import imagecodecs
import numpy as np
import simulate
import torch
from exifread.core.ifd_tag import IfdTag
from exifread.tags.fields import FieldType
from exifread.utils import Ratio

from burstzoom.data import protocol
from burstzoom.data.generated import generate_picture

DSLR_FROM_PHONE = np.array([[1.1, 0.1, 0.0], [0.05, 0.8, 0.05], [0.0, 0.15, 1.0]])
DSLR_SHIFT_PX = (0.8, -0.55)  # of the phone's sensor


def write_png(path, counts):
    """(H, W, C) as OpenCV writes it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(imagecodecs.png_encode(counts[..., [2, 1, 0, 3][: counts.shape[2]]].astype(np.uint16, order="C")))


def write_validation_set(folder):
    """The burst that `bench --dataset syntheticburst` generates first."""
    bursts = protocol.generate([generate_picture(0)], np.random.default_rng([0, 0]), torch.device("cpu"), scale=4)
    for index, frame in enumerate(bursts.values[0]):
        write_png(folder / f"bursts/0000/im_raw_{index:02}.png", (2**14 * frame).permute(1, 2, 0).numpy())
    write_png(folder / "gt/0000/im_rgb.png", (2**14 * bursts.truth[0]).permute(1, 2, 0).numpy())


def write_shot(folder, counts, black_level, cam_wb, prefix, time_s, iso):
    values = {"ExposureTime": time_s, "FNumber": Ratio(17, 10), "ISOSpeedRatings": iso}
    exif = {f"{prefix} {name}": IfdTag("", 0, FieldType.RATIO, [value], 0, 8) for name, value in values.items()}
    facts = {"black_level": black_level, "cam_wb": cam_wb, "exif_data": exif, "color_matrix": np.eye(3)}
    write_png(folder / "im_raw.png", counts.round())
    (folder / "meta_info.pkl").write_bytes(pickle.dumps(facts | {"im_preview": torch.zeros(2, 2)}))


def write_pair(folder, seed, side=64):
    """A phone's burst, and a DSLR's picture that is displaced, has other colours and is exposed twice as long."""
    rng, scene = np.random.default_rng(seed), 0.4 * simulate.to_camera(generate_picture(seed))
    for index in range(14):
        shift, roll = (rng.uniform(-3, 3, 2), rng.uniform(-0.4, 0.4)) if index else ((0, 0), 0)
        light = simulate.mosaic(simulate.view(scene, (side, side), 4, shift, roll))
        counts = 64 + 1023 * (light + 0.003 * rng.standard_normal(light.shape))
        packed = np.dstack([counts[row::2, column::2] for row in (0, 1) for column in (0, 1)]).clip(0, 1023)
        write_shot(folder / f"samsung_{index:02}", packed, [64] * 4, [2.1, 1, 1, 1.5], "Image", Ratio(1, 100), 100)
    truth = simulate.view(scene, (4 * side, 4 * side), 1, 4 * np.array(DSLR_SHIFT_PX), 0) @ DSLR_FROM_PHONE.T
    black = [2048, 2040, 2040, 2056]
    counts = 2 * 16383 * truth + np.array(black)[[0, 1, 3]]
    write_shot(folder / "canon", counts, black, [2100.0, 1024.0, 1024.0, 1600.0], "EXIF", Ratio(1, 25), 50)
    return truth


def write_burstsr(folder):
    for seed, name in enumerate(("train/0001_0000", "train/0002_0000", "val/0003_0000")):
        write_pair(folder / name, 3 * seed)
    return folder

"""The bursts of each data set, one at a time. A simulated one depends only on its picture, its number and the seed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from burstzoom.bench.settings import FRAMES, BenchSettings
from burstzoom.core.errors import FrameError, TrainingError
from burstzoom.core.frame import BAYER
from burstzoom.core.progress import Progress
from burstzoom.data import protocol
from burstzoom.data.burstsr import find_pairs, read_pair
from burstzoom.data.case import Case, bayer_frame, read_counts
from burstzoom.data.generated import generate_picture
from burstzoom.data.photos import HELD_OUT, find_photos, load_photo
from burstzoom.data.synthetic import Simulator
from burstzoom.data.through_lens import LensSimulator
from burstzoom.plan.motion.global_motion import Cells, GlobalMotion

CAMERAS = {"synthetic": Simulator, "lens": LensSimulator}
DRAWN = 12  # bursts, when there are no photographs
SIDE_PX, BORDER_PX = 112, 8  # of our own camera's sensor
BLACK_DN, RANGE_DN = 2**14, 2**15  # likewise
PROTOCOL_RANGE_DN = 2**14
CPU = torch.device("cpu")  # bursts are made here, so that a seed gives the same ones with any --device


def open_cases(settings: BenchSettings, progress: Progress) -> Iterator[Case]:
    readers, found = _readers(settings), False
    for done, read in enumerate(readers):
        progress.advance("Scoring", done, len(readers))
        try:
            case = read()
        except FrameError as error:
            if settings.dataset in ("syntheticburst-val", "burstsr"):  # a score of part of a fixed set would mislead
                raise
            progress.note(f"Skipped: {error}")
        else:
            found = True
            yield case
    if not found:
        raise TrainingError(f"No photograph in {settings.data} can be read.")


def _readers(settings: BenchSettings) -> list[Callable[[], Case]]:
    data, frames = settings.data, settings.frames or FRAMES
    if data and settings.dataset == "burstsr":
        return [partial(read_pair, each, CPU, frames) for each in find_pairs(data, "val")[: settings.bursts]]
    if data and settings.dataset == "syntheticburst-val":
        folders = sorted(path.parent for path in data.glob("bursts/*/im_raw_00.png"))
        if not folders:
            raise TrainingError(f"{data} is not SyntheticBurst's validation set: it has no bursts/*/im_raw_00.png.")
        return [partial(_read_stored, each, frames) for each in folders[: settings.bursts]]
    paths, camera = find_photos(data) if data else [], CAMERAS.get(settings.dataset)
    shoot = partial(_shoot, camera) if camera else _generate

    def simulate(index: int) -> Case:
        path = paths[index % len(paths)] if paths else None
        picture = load_photo(path) if path else generate_picture(index % HELD_OUT)
        name = f"{index:04}-{path.stem if path else 'drawn'}"
        return shoot(name, picture, np.random.default_rng([settings.seed, index]), settings.output_scale, frames)

    return [partial(simulate, index) for index in range(settings.bursts or len(paths) or DRAWN)]


def _shoot(
    camera: type[Simulator], name: str, picture: np.ndarray, rng: np.random.Generator, scale: float, frames: int
) -> Case:
    batch = camera(rng, CPU, 1, wild=False).shoot([picture], frames, SIDE_PX, scale, BAYER)
    (group,), white_dn, balance = batch.patch.groups, BLACK_DN + RANGE_DN, batch.patch.balance.flatten().tolist()
    counts = (BLACK_DN + RANGE_DN * group.values[0]).round().clamp(min=0).numpy()
    burst = [bayer_frame(Path(name), each, np.full(4, BLACK_DN), white_dn, white_dn, balance) for each in counts]
    return Case(name, burst, batch.grid, batch.truth.clamp(0, 1), round(BORDER_PX * scale))


def _generate(name: str, picture: np.ndarray, rng: np.random.Generator, scale: float, frames: int) -> Case:
    bursts = protocol.generate([picture], rng, CPU, scale=round(scale), frames=frames)
    counts, truth = ((PROTOCOL_RANGE_DN * each[0]).floor().numpy() for each in (bursts.values, bursts.truth))
    return replace(_protocol_case(name, counts, truth), motions=[_as_motion(flow) for flow in bursts.flow[0]])


def _read_stored(folder: Path, frames: int) -> Case:
    side = protocol.TRUTH_PX
    counts = [read_counts(folder / f"im_raw_{index:02}.png", (4, side // 8, side // 8)) for index in range(frames)]
    truth = read_counts(folder.parents[1] / "gt" / folder.name / "im_rgb.png", (3, side, side))
    return _protocol_case(folder.name, np.stack(counts), truth)


def _protocol_case(name: str, counts: np.ndarray, truth_dn: np.ndarray) -> Case:
    """Like the published networks, ours are told neither a burst's noise nor its white balance."""
    white_dn, (_, height, width) = PROTOCOL_RANGE_DN, truth_dn.shape
    burst = [bayer_frame(Path(name), each, np.zeros(4), white_dn, white_dn, protocol.BALANCE) for each in counts]
    truth = torch.from_numpy(truth_dn.astype(np.float32))[None] / white_dn
    return Case(name, burst, protocol.truth_grid(height, width, width // burst[0].view.width), truth)


def _as_motion(flow: Tensor) -> GlobalMotion:
    _, height, width = flow.shape
    still = GlobalMotion(height, width)
    basis = still.basis(*Cells(0, 0, 1, height, width).centres())
    return still.plus(np.linalg.lstsq(basis.reshape(len(basis), -1).T, flow.numpy().ravel())[0])

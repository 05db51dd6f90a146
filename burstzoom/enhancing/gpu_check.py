"""`--device auto`: a GPU is taken only once it has merged a tiny burst as the CPU does."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import torch

from burstzoom import __version__
from burstzoom.core.errors import BurstzoomError, exhausted_memory
from burstzoom.core.frame import BAYER, Frame
from burstzoom.core.geometry import Box
from burstzoom.core.progress import SILENT, Progress
from burstzoom.core.spaces import SRGB
from burstzoom.imaging.filters import blur, enlarge
from burstzoom.imaging.warp import lattice, sample
from burstzoom.lens.measure import measure_lens
from burstzoom.lens.undo import Deblur
from burstzoom.models.weights_file import load_lens, load_model
from burstzoom.plan.planner import plan_merge
from burstzoom.render.finish import PictureFinish
from burstzoom.render.tiles import Render
from burstzoom.runtime.device import choose_device, describe_device, device_advice

CPU = torch.device("cpu")
MOST_ERROR = 1  # of 255, root mean square. Rounding to bfloat16 alone gives about a fifth of that
_BLACK_DN, _WHITE_DN, _SHOT = 512, 16383, 4e-4


def working_device(name: str, progress: Progress = SILENT) -> torch.device:
    """A device that is named is taken unchecked."""
    device = choose_device(name)
    if name != "auto":
        return device
    if device != CPU and (fault := _remembered_fault(device)):
        progress.note(f"Using the CPU, since {describe_device(device)} {fault}. --device {device} tries it anyway.")
        return CPU
    if advice := device_advice(device):
        progress.note(advice)
    return device


def _remembered_fault(device: torch.device) -> str:
    key = hashlib.sha256(f"{describe_device(device)} {torch.__version__} {__version__}".encode()).hexdigest()
    verdict = Path(click.get_app_dir("burstzoom"), f"gpu-{key[:16]}.txt")
    with suppress(OSError):
        return verdict.read_text("utf-8", "replace")
    frames = drawn_burst(128, 128, 4)
    try:
        apart = np.sqrt(np.square(default_picture(frames, device) - default_picture(frames, CPU)).mean()) / 257
        fault = "" if apart < MOST_ERROR else f"gave another picture in a test, by {apart:.1f} of 255"
    except BurstzoomError:
        raise
    except Exception as error:  # a missing kernel or operator, in whatever words this torch has for it
        fault = f"failed a test ({(str(error).strip() or repr(error)).splitlines()[0]})"
        if exhausted_memory(error):  # which may pass
            return fault
    with suppress(OSError):  # without a home to write to, it is tested each time
        verdict.parent.mkdir(parents=True, exist_ok=True)
        verdict.write_text(fault, "utf-8")
    return fault


def default_picture(frames: Sequence[Frame], device: torch.device) -> np.ndarray:
    plan, lens = plan_merge(frames, reference=0, device=device), load_lens(None).to(device)
    deblur, finish = Deblur(lens, measure_lens(plan, lens.estimator), 1), PictureFinish(plan.reference, SRGB, device)
    render = Render(plan, load_model("lkr", None), plan.region.scaled_size(2), finish, deblur=deblur, device=device)
    return np.concatenate(list(render), dtype=np.float32)


def drawn_burst(height: int, width: int, count: int) -> list[Frame]:
    """Patches of colour with soft edges, shot by a hand that shakes. The sides are even, in sensor pixels."""
    generator, frames = torch.Generator().manual_seed(0), []

    def field(planes: int, side: int) -> torch.Tensor:
        values = torch.randn(planes, height // side + 1, width // side + 1, generator=generator)
        return enlarge(values, side, (height, width))

    light = 0.08 * blur(field(3, 32).add_(field(1, 8)).round_().mul_(0.5).exp_())[None, :, None]
    sites = 2 * lattice(height // 2, width // 2, CPU) + lattice(2, 2, CPU).flatten(1).T[..., None, None]
    for number in range(count):
        at = sites + 6 * torch.rand(2, 1, 1, generator=generator) - 3
        values = torch.cat([sample(light[:, colour], each[None])[0] for colour, each in zip(BAYER.flat, at)])
        values += (_SHOT * values).sqrt_() * torch.randn(values.shape, generator=generator)
        counts = (_BLACK_DN + values.clamp_(0, 1) * (_WHITE_DN - _BLACK_DN)).numpy().astype(np.uint16)
        levels = np.full(4, _BLACK_DN), _WHITE_DN, _WHITE_DN
        frames.append(Frame(Path(f"frame {number + 1}"), counts, BAYER, *levels, Box(0, 0, width, height)))
    return frames

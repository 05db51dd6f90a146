"""Weights and checkpoints on disk: safetensors files, which hold no code, with a JSON description.

A file has one metadata entry, "burstzoom", with `format`, `method`, `preset`, `config`, `training` and perhaps
`halo_px`. A checkpoint is a weights file with more: the optimisers' tensors, named `optimiser.*`, and the state of the
run under `run`. Formats 1 and 2 differ only in the layers of the slim BurstM, and a file has the lowest that fits it.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from burstzoom.core.errors import WeightsError
from burstzoom.core.settings import LENS, WEIGHTS_FOLDER
from burstzoom.files.write.atomic import whole_file
from burstzoom.lens.network import LensNetworks
from burstzoom.methods.base import Method, Network
from burstzoom.models.catalogue import ARCHITECTURES, FORMAT_1_ARCHITECTURES
from burstzoom.models.halo import FULL_HALO_PX, measure_halo

FORMAT = 2
LARGEST_SETTING = 4096  # of any number in a configuration
_MALFORMED = LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RuntimeError


@dataclass(frozen=True)
class Weights:
    method: str
    preset: str
    model: Network
    training: dict[str, Any] = field(default_factory=dict)  # steps and minutes, earlier runs included
    optimiser: dict[str, Tensor] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)
    halo_px: int | None = None

    @property
    def digest(self) -> str:
        """Of the model's tensors."""
        tensors = {name: each.cpu().contiguous() for name, each in self.model.state_dict().items()}
        return hashlib.sha256(safetensors.torch.save(tensors)).hexdigest()[:16]

    def with_halo(self) -> "Weights":
        """The published networks are too slow to measure, and keep the halo of their architecture."""
        return replace(self, halo_px=measure_halo(self.model) if self.preset == "slim" else 0)


def shipped_path(method: str) -> Path:
    return WEIGHTS_FOLDER / f"{method}.safetensors"


def load_model(method: str, path: Path | None) -> Method:
    """The model in `path`, or the shipped one, ready for use."""
    return ready(load_weights(method, path or shipped_path(method)))


def load_lens(path: Path | None) -> LensNetworks:
    return ready(load_weights(LENS, path or shipped_path(LENS)))


def ready(weights: Weights) -> Any:
    model = weights.model.eval().requires_grad_(False)
    halo_px = weights.with_halo().halo_px if weights.halo_px is None else weights.halo_px
    model.halo_px = max(model.halo_px, min(halo_px or 0, FULL_HALO_PX))
    return model


def save_weights(weights: Weights, path: Path) -> None:
    description = {
        "format": 1 if type(weights.model) is FORMAT_1_ARCHITECTURES[weights.method, weights.preset][0] else FORMAT,
        "method": weights.method,
        "preset": weights.preset,
        "config": asdict(weights.model.config),
        "training": weights.training,
        "run": weights.run,
        "halo_px": weights.halo_px,
    }
    tensors = weights.model.state_dict() | {f"optimiser.{name}": each for name, each in weights.optimiser.items()}
    tensors = {name: each.detach().cpu().contiguous() for name, each in tensors.items()}
    with whole_file(path, overwrite=True) as file:
        file.write(safetensors.torch.save(tensors, {"burstzoom": json.dumps(description)}))


def load_weights(method: str | None, path: Path) -> Weights:
    """Without `method`, the file may be of any."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})["burstzoom"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if description["format"] > FORMAT:
            raise WeightsError(
                f"{path} has weights format {description['format']}, but this burstzoom reads {FORMAT}. Upgrade it."
            )
        method = method or str(description["method"])
        if description["method"] != method:
            theirs = description["method"]
            remedy = "`enhance` takes them as --lens-weights" if theirs == LENS else f"Use --method {theirs}"
            raise WeightsError(f"{path} holds weights for {theirs}, not {method}. {remedy}.")
        optimiser = {
            name.removeprefix("optimiser."): tensors.pop(name)
            for name in list(tensors)
            if name.startswith("optimiser.")
        }
        architectures = FORMAT_1_ARCHITECTURES if description["format"] == 1 else ARCHITECTURES
        architecture, config = architectures[method, description["preset"]]
        model = _build(architecture, config, description["config"], tensors)
        training, run, halo_px = dict(description["training"]), dict(description["run"]), description.get("halo_px")
        return Weights(method, description["preset"], model, training, optimiser, run, halo_px and int(halo_px))
    except OSError as error:
        raise WeightsError(f"Cannot read the weights {path}: {error.strerror or 'no such file'}.") from error
    except (safetensors.SafetensorError, *_MALFORMED) as error:
        raise WeightsError(f"{path} is damaged, or is not a burstzoom weights file.") from error


def _build(architecture: type[Network], config: Any, settings: dict[str, Any], tensors: dict[str, Tensor]) -> Network:
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}
    numbers = [each for value in settings.values() for each in (value if isinstance(value, tuple) else [value])]
    if any(not 0 <= each <= LARGEST_SETTING for each in numbers if not isinstance(each, str)):
        raise ValueError("a size is out of range")
    if not all(each.dtype == torch.float32 and each.isfinite().all() for each in tensors.values()):
        raise ValueError("a weight is not a finite float32")
    with torch.device("meta"):  # sizes that the tensors do not bear out take no memory
        model = architecture(replace(config, **settings))
    model.load_state_dict(tensors, assign=True)
    return model

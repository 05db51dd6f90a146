"""A data set's pickled metadata, read without running anything that it names.

Each class on the list is replaced by a stand-in that only keeps its arguments and state. Any other name is refused.
"""

import io
import pickle
from pathlib import Path
from typing import Any, Self

import numpy as np

from burstzoom.core.errors import FrameError

_KNOWN = {
    "exifread.classes": ("IfdTag",),
    "exifread.core.ifd_tag": ("IfdTag",),
    "exifread.tags.fields": ("FieldType",),
    "exifread.utils": ("Ratio",),
    "numpy": ("dtype", "ndarray"),
    "numpy.core.multiarray": ("_reconstruct", "scalar"),
    "numpy.core.numeric": ("_frombuffer",),
    "torch._utils": ("_rebuild_tensor_v2",),
    "torch.storage": ("_load_from_bytes",),
    "collections": ("OrderedDict",),
    "_codecs": ("encode",),
}


class _StandIn(dict):
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        self = super().__new__(cls)
        self.arguments = arguments
        return self

    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if name not in _KNOWN.get(module.replace("numpy._core", "numpy.core"), ()):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which metadata has no need of")
        return type(name, (_StandIn,), {})


def read_pickle(path: Path) -> Any:
    try:
        return _Unpickler(io.BytesIO(path.read_bytes())).load()
    except OSError as error:
        raise FrameError(f"{path}: cannot be read ({error.strerror}).") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise FrameError(f"{path}: is not usable metadata ({error}).") from error


def numbers(value: Any) -> np.ndarray:
    """All the numbers in a list, array, ratio or Exif tag that `read_pickle` returned."""
    match type(value).__name__:
        case "list" | "tuple":
            return np.concatenate([numbers(each) for each in value])
        case "IfdTag":
            return numbers(value.state["values"])
        case "Ratio":  # exifread has stored it as attributes, as text and as two numbers
            parts = value.arguments or (value.state["num"], value.state["den"])
            top, bottom, *_ = [*"/".join(map(str, parts)).split("/"), "1"]
            return np.array([float(top) / float(bottom)])
        case "scalar":
            return _decode(value.arguments[1], value.arguments[0])
        case "_frombuffer":
            return _decode(*value.arguments[:2])
        case "_reconstruct":
            return _decode(value.state[4], value.state[2])
    return np.array([float(value)])


def _decode(data: Any, dtype: _StandIn) -> np.ndarray:
    raw = data.arguments[0].encode("latin1") if isinstance(data, _StandIn) else data
    return np.frombuffer(raw, dtype.state[1] + dtype.arguments[0]).astype(float)

"""A GPU played by the CPU. It takes a GPU's paths and sizes, counts its work, and refuses what a GPU would.

Tensors really stay on the CPU. Those that would be on the GPU bear a mark, and claim to be on torch's meta device.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

STAND_IN, _CPU = torch.device("meta"), torch.device("cpu")
_READS = {"cpu", "item", "tolist", "__bool__", "__float__", "__int__", "__index__"}
_INDEXING = {"__getitem__", "__setitem__"}
_MAY_MIX = {*_INDEXING, "to", "copy_", "_has_compatible_shallow_copy_type", "__set__"}


@dataclass
class Counts:
    launches: int = 0  # operations on the GPU that are more than a view or an allocation
    waits: int = 0  # calls that return only when the GPU has caught up
    uploaded_mib: float = 0


@contextmanager
def stand_in() -> Iterator[Counts]:
    """Within this, and in this thread, `STAND_IN` serves as a device."""
    launches = _Launches()
    with launches, _Marks(launches):
        yield launches.counts


class _Launches(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts, self.on_gpu = Counts(), False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_free = function.is_view or "empty" in function.__name__ or function is torch.ops.aten._unsafe_view.default
        self.counts.launches += self.on_gpu and not is_free
        return function(*args, **kwargs or {})


class _Marks(TorchFunctionMode):
    def __init__(self, launches: _Launches) -> None:
        super().__init__()
        self.launches, self.counts = launches, launches.counts

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        leaves = tree_leaves((args, kwargs))
        marked = [each for each in leaves if hasattr(each, "on_stand_in")]
        asked = any(each is not None and isinstance(each, torch.device) and each == STAND_IN for each in leaves)
        if not (marked or asked) or name == "_parse_to":
            return function(*args, **kwargs)
        if (
            name == "__get__"
            and (answer := {"device": STAND_IN, "is_cpu": False}.get(_attribute(function))) is not None
        ):
            return answer
        if name == "__set__":  # as when a module is moved
            args[0].__dict__["on_stand_in"] = True
        self._account(name, args, kwargs, [each for each in leaves if isinstance(each, Tensor) and each.ndim])

        args = [_CPU if isinstance(each, torch.device) else each for each in args]
        self.launches.on_gpu = True
        result = function(*args, **kwargs | ({"device": _CPU} if "device" in kwargs else {}))
        self.launches.on_gpu = False
        leaves_gpu = name == "cpu" or (name == "to" and not asked and _CPU in args[1:2])
        if leaves_gpu or (name == "to" and not hasattr(args[0], "on_stand_in")):
            result = result.clone()
        for each in tree_leaves(None if leaves_gpu else result):
            if isinstance(each, Tensor):
                each.__dict__["on_stand_in"] = True
        return result

    def _account(self, name: str, args: Any, kwargs: dict[str, Any], tensors: list[Tensor]) -> None:
        on_host = [each for each in tensors if not hasattr(each, "on_stand_in")]
        if name in ("numpy", "__array__") or (on_host and name not in _MAY_MIX):
            raise RuntimeError(f"{name} would meet the CPU's memory on a GPU")
        blocks = name in ("tensor", "new_tensor") or (name == "to" and bool(on_host) and not kwargs.get("non_blocking"))
        if name in _INDEXING:  # a mask is counted, and a list is uploaded
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            blocks = any(
                not hasattr(each, "on_stand_in") or each.dtype == torch.bool
                for each in indices
                if hasattr(each, "__len__")
            )
        self.counts.waits += blocks or name in _READS or name == "nonzero"
        self.counts.uploaded_mib += sum(each.nbytes for each in on_host) / 2**20


def _attribute(getter: Any) -> str:
    return getter.__self__.__name__

"""A copy of training state that the next optimizer step cannot change."""

from collections import Counter, OrderedDict
from copy import copy
from typing import IO, Any

import numpy as np
import torch

from corrie.errors import InvalidInputError

_PLAIN = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device, torch.Size)

NUMPY_GLOBALS = [
    np.ndarray,
    np.dtype,
    np.empty(0).__reduce__()[0],
    np.float64().__reduce__()[0],
    *(type(np.dtype(code)) for code in "?bhilqBHILQefdFD"),
]
"""What loading must allow, besides PyTorch's own list, to rebuild numeric arrays and scalars."""


def load_safely(file: IO[bytes]) -> Any:
    """What `torch.save` wrote, on the CPU, without running code from it."""
    # PyTorch's list is global, so a block that ended would take them from another thread's load.
    torch.serialization.add_safe_globals(NUMPY_GLOBALS)
    return torch.load(file, map_location="cpu", weights_only=True)


class Snapshots:
    """Copies state dicts to host memory, reusing the last copy's buffers, which is faster."""

    def __init__(self) -> None:
        self._buffers: dict[str, Any] = {}

    def take(self, parts: dict[str, Any]) -> dict[str, Any]:
        copies: dict[tuple[Any, ...], Any] = {}
        state = {
            name: self._copy(
                part.state_dict() if hasattr(part, "state_dict") else part, name, copies
            )
            for name, part in parts.items()
        }
        for device in {source[0] for source in copies if source[0].type == "cuda"}:
            torch.cuda.current_stream(device).synchronize()
        return state

    def _copy(self, value: Any, path: str, copies: dict[tuple[Any, ...], Any]) -> Any:
        if type(value) in _PLAIN:
            return value
        if isinstance(value, torch.Tensor):
            return self._copy_tensor(value, path, copies)
        if isinstance(value, np.generic):
            return self._copy(value.item(), path, copies)
        if type(value) is np.ndarray and type(value.dtype) in NUMPY_GLOBALS:
            return value.copy()
        if type(value) in (list, tuple, set):
            return type(value)(self._copy(v, f"{path}[{n}]", copies) for n, v in enumerate(value))
        if isinstance(value, dict):
            # A module's state is an OrderedDict with versions in an attribute, which `copy` keeps.
            mapping = copy(value) if type(value) in (OrderedDict, Counter) else {}
            mapping.clear()
            for key, inner in value.items():
                mapping[self._copy(key, path, copies)] = self._copy(
                    inner, f"{path}[{key!r}]", copies
                )
            return mapping
        raise InvalidInputError(
            f"{path} is a {type(value).__name__}, which could not be loaded without running code. "
            "Save tensors, arrays, numbers, text, lists, dicts, or objects with a state_dict()."
        )

    def _copy_tensor(self, tensor: Any, path: str, copies: dict[tuple[Any, ...], Any]) -> Any:
        plain = tensor.detach()
        is_dense = plain.layout == torch.strided and not plain.is_quantized
        if type(plain) is not torch.Tensor or not is_dense or not plain.numel():
            return plain.clone().cpu()
        source = (plain.device, plain.data_ptr(), plain.dtype, plain.shape, plain.stride())
        if source not in copies:  # Tied weights are stored once.
            buffer = self._buffers.get(path)
            if buffer is None or (buffer.shape, buffer.dtype) != (plain.shape, plain.dtype):
                buffer = self._buffers[path] = _host_buffer(plain)
            # The source is kept too, or a later temporary could be given the same address.
            copies[source] = plain, buffer.copy_(plain, non_blocking=plain.is_cuda)
        return copies[source][1]


def _host_buffer(like: Any) -> Any:
    if like.is_cuda:
        return torch.empty(like.shape, dtype=like.dtype, pin_memory=True)
    # NumPy asks for huge pages, which are several times quicker to touch first.
    return torch.from_numpy(np.empty(like.nbytes, np.uint8)).view(like.dtype).view(like.shape)

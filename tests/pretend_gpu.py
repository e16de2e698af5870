"""A stand-in for CUDA that computes on the CPU, and refuses what CUDA refuses: mixed devices, and NumPy on its own.

It finds tensors that are left on the wrong device. It says nothing of a real GPU's numbers, speed or memory.
"""

import weakref

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda")
_STORAGES = weakref.WeakSet()
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as", "expand_as"}


def _is_cuda(value):
    return value == "cuda" if isinstance(value, str) else isinstance(value, torch.device) and value.type == "cuda"


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device = torch.device(device)

    @property
    def device(self):
        return self._device


class PretendGpu(TorchFunctionMode):
    def __init__(self, monkeypatch):
        super().__init__()
        self.used = False
        monkeypatch.setattr(torch, "Generator", _Generator)
        monkeypatch.setattr("oct_studio.learn.device._has", lambda name: name != "mps")
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**33, 2**33))
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)

    def _holds(self, tensor):
        return tensor.untyped_storage() in _STORAGES

    def _put(self, result):
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor):
                self.used = True
                _STORAGES.add(tensor.untyped_storage())
        return result

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        held = [self._holds(tensor) for tensor in tensors]
        if name == "__get__" and func.__self__.__name__ == "device" and held[0]:
            return CUDA
        if name in ("numpy", "__array__") and held[0]:
            raise TypeError("A CUDA tensor cannot become a NumPy array.")
        targets = [v for v in (*args[1:], kwargs.get("device")) if isinstance(v, str | torch.device)]
        if name == "cpu" or (targets and (name == "to" or "device" in kwargs) and name != "_parse_to"):
            there = name != "cpu" and _is_cuda(targets[0])
            args = ["cpu" if _is_cuda(value) else value for value in args]
            result = func(*args, **{key: "cpu" if _is_cuda(value) else value for key, value in kwargs.items()})
            result = result.clone() if tensors and held[0] != there else result
            return self._put(result) if there else result
        if name in ("__getitem__", "__setitem__") and held[0]:  # Its indices may be on either.
            tensors = tensors[:1] + [value for value in args[2:] if isinstance(value, torch.Tensor)]
        if any(held) and name not in _MAY_MIX and any(t.ndim and not self._holds(t) for t in tensors):
            raise RuntimeError(f"{name} got tensors on two devices.")
        result = func(*args, **kwargs)
        return self._put(result) if any(held) and (held[0] or name not in _MAY_MIX) else result

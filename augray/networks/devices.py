"""The device and precision of this machine. Call these in the process that does the work."""

import torch


def get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def get_fast_dtype() -> torch.dtype:
    """Return bfloat16 if it is native, as emulation is slower than float32. float16 would overflow in BatchNorm."""
    if torch.cuda.is_available():
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bfloat16 else torch.float32

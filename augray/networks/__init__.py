"""Backbones, devices and inference. Only `backbones` can be imported without PyTorch."""

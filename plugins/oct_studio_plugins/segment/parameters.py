"""The choices that a user has. The window imports this, so it must not import torch."""

from oct_studio.plugin.parameters import ModelChoice as Parameters

__all__ = ["Parameters"]

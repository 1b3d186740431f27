"""Gives the parameters that are created in a `with` block an optimizer of their own."""

from __future__ import annotations

from caffe_lite.python.modifier_context import DEFAULT_MODIFIER, ModifierContext, UseModifierBase

DEFAULT_OPTIM = DEFAULT_MODIFIER


class OptimizerContext(ModifierContext):
    has_optimizer = ModifierContext._has_modifier
    get_optimizer = ModifierContext._get_modifier


class UseOptimizer(UseModifierBase):
    """`with UseOptimizer(optimizer):`, or with a dictionary of them by tag: "WEIGHT", "BIAS" or "DEFAULT"."""

    def _context_class(self) -> type[ModifierContext]:
        return OptimizerContext

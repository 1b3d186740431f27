"""Hands regularizers to the code that builds layers within a `with` block."""

from __future__ import annotations

from caffe_lite.python.modifier_context import ModifierContext, UseModifierBase


class RegularizerContext(ModifierContext):
    has_regularizer = ModifierContext._has_modifier
    get_regularizer = ModifierContext._get_modifier


class UseRegularizer(UseModifierBase):
    """Within `with UseRegularizer({"WEIGHT": l2}):`, `RegularizerContext.current().get_regularizer("WEIGHT")` is l2."""

    def _context_class(self) -> type[ModifierContext]:
        return RegularizerContext

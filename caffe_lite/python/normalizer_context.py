"""Hands normalizers to the code that builds layers within a `with` block."""

from __future__ import annotations

from caffe_lite.python.modifier_context import ModifierContext, UseModifierBase


class NormalizerContext(ModifierContext):
    has_normalizer = ModifierContext._has_modifier
    get_normalizer = ModifierContext._get_modifier


class UseNormalizer(UseModifierBase):
    """Within `with UseNormalizer({"BATCH": norm}):`, `NormalizerContext.current().get_normalizer("BATCH")` is norm."""

    def _context_class(self) -> type[ModifierContext]:
        return NormalizerContext

"""OLD"""

from icl.analysis.comparisons import GROUPS, Variants

__all__ = ["GROUPS", "Variants"]

"""OLD"""

from icl.analysis.differences import Difference as Contrast
from icl.analysis.differences import judge
from icl.analysis.differences import pair_difference as cell_contrast

__all__ = ["Contrast", "cell_contrast", "judge"]

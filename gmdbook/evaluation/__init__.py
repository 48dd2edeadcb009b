"""Measuring a classifier. Rates are in per cent, and results are xarray objects.

`assess`, `hold_out`, `k_fold` and `leave_one_out` take any scikit-learn classifier and return an
`outcome`, which the other functions read. `sweep` repeats one of them on a grid.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

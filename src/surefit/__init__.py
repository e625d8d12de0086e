"""Exact penalized regression paths, with the model chosen by an honest estimate of its risk."""

import lazy_loader

# The names in __init__.pyi are imported when first used, so `surefit --help` needs no Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

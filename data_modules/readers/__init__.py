"""One reader for each layout of files.

They load on first use, since those of EEG import torch, which downloads do not need.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

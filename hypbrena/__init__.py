"""Tell which image a person saw from their brain activity.

`Decoder` loads on first use, since importing Lightning takes seconds.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

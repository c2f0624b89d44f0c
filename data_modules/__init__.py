"""From users' files to batches.

The DataModules load on first use, since importing Lightning takes seconds that
`hypbrena --help` and `hypbrena simulate` need not spend.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

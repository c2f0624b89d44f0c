from .layouts import LAYOUTS as LAYOUTS
from .layouts import recognise as recognise

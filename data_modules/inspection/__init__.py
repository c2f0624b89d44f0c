"""What `hypbrena inspect` finds out about a data set."""

from data_modules.inspection.survey import Inspection, Subject

__all__ = ["Inspection", "Subject"]

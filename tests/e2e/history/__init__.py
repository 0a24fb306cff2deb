"""Records what concurrent clients see of an ensemble under faults, and checks it.

A seed fixes each client's choices and the order of the faults, but not their timing.
"""

from .checks import CHECKS, Violation, check_all
from .record import Call, History, Notice
from .trial import run_trial

__all__ = ["CHECKS", "Call", "History", "Notice", "Violation", "check_all", "run_trial"]

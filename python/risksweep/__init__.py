"""Risk-sensitive reinforcement learning, for thousands of configurations at once.

Rewards are maximised, and λ < 0 is risk-averse.

>>> import risksweep
>>> risksweep.run(env="river", lambda_=[-1, 1]).runs["safe_steps"].tolist()
[9, 1]
"""

import atexit

from . import _native
from ._criteria import backup, calibrate, update
from ._mdp import Mdp
from ._native import VERSION as __version__
from ._native import Agent, Returns
from ._results import Frontier, Result, load
from ._sweep import frontier, merge, run

atexit.register(_native.wait_for_gpus)

__all__ = [
    "Agent",
    "Frontier",
    "Mdp",
    "Result",
    "Returns",
    "__version__",
    "backup",
    "calibrate",
    "frontier",
    "load",
    "merge",
    "run",
    "update",
]

"""Callbacks for any Stable-Baselines3 script, installed as ``f110_sb3.callbacks``.

They work on ``make_vec_env``, and on a ``DummyVecEnv`` or ``SubprocVecEnv`` of our Gymnasium
environments. ``f110_sb3.train`` uses the same classes.
"""

from f110_sb3.callbacks.curriculum import CurriculumCallback
from f110_sb3.callbacks.evaluation import EvaluationCallback
from f110_sb3.callbacks.outcomes import OutcomeCallback
from f110_sb3.callbacks.pruning import PruningCallback

__all__ = ["CurriculumCallback", "EvaluationCallback", "OutcomeCallback", "PruningCallback"]

"""The whole design in one plain SB3 script: wrapper, stock learner, callbacks, Optuna, zip, video.

python examples/sb3_script.py [TIMESTEPS] [TRIALS]
"""

import sys

import optuna
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env

import f110_sb3
from f110_sb3.callbacks import EvaluationCallback, OutcomeCallback, PruningCallback

TIMESTEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 300_000
TRIALS = int(sys.argv[2]) if len(sys.argv) > 2 else 3


def make_env():
    """Two cars in PettingZoo, cut down to the attacker. Any driver or model can be car_1."""
    return f110_sb3.OpponentWrapper(f110_sb3.parallel_env("gaplock"), {"car_1": "ftg"})


def objective(trial):
    rate = trial.suggest_float("learning_rate", 1e-3, 4e-3, log=True)
    settings = {"n_steps": 128, "batch_size": 512, "n_epochs": 4, "gamma": 0.99, "ent_coef": 0.01}
    model = PPO("MlpPolicy", make_vec_env(make_env, 16), rate, seed=trial.number, **settings)
    outcomes = OutcomeCallback()
    evaluation = EvaluationCallback(50_000, episodes=50, best_model=f"trial_{trial.number}.zip")
    model.learn(TIMESTEPS, [outcomes, evaluation, PruningCallback(trial)])
    print(outcomes.counts)
    return evaluation.best_rate  # of strict wins


check_env(make_env())
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, TRIALS)

best = PPO.load(f"trial_{study.best_trial.number}.zip")
report = f110_sb3.evaluate(best, scenario="gaplock", episodes=100)
print(f"{report.strict_success_rate:.0%} strict wins on unseen episodes")
f110_sb3.record(best, scenario="gaplock", episodes=1, out="attack.mp4")

# The public names. Type checkers read this file, and so does __init__.py, to import each on first use.

from . import datasets as datasets
from . import extend as extend
from . import features as features
from . import neural as neural
from . import returns as returns
from . import schedules as schedules
from .core.errors import DivergenceError as DivergenceError
from .envs.gridworld import Gridworld as Gridworld
from .envs.mdp import MDP as MDP
from .envs.spaces import Spaces as Spaces
from .experience.history import History as History
from .experiments.paper import Paper as Paper
from .experiments.paper import reproduce as reproduce
from .experiments.results.results import Results as Results
from .experiments.sweep.api import sweep as sweep
from .extend.suite import check_learner as check_learner
from .extend.twin_check import check_twin as check_twin
from .learners.assess import assess as assess
from .learners.evaluate import evaluate as evaluate
from .loading import load as load
from .methods.actor_critic import ActorCritic as ActorCritic
from .methods.differential_sarsa import DifferentialSarsa as DifferentialSarsa
from .methods.distributional_td import DistributionalTD as DistributionalTD
from .methods.double_q_learning import DoubleQLearning as DoubleQLearning
from .methods.dqn import DQN as DQN
from .methods.dyna_q import DynaQ as DynaQ
from .methods.emphatic_td import EmphaticTD as EmphaticTD
from .methods.expected_sarsa import ExpectedSarsa as ExpectedSarsa
from .methods.gradient_td import GradientTD as GradientTD
from .methods.lstd import LSTD as LSTD
from .methods.monte_carlo import MonteCarlo as MonteCarlo
from .methods.monte_carlo import MonteCarloControl as MonteCarloControl
from .methods.nexting import Nexting as Nexting
from .methods.ppo import PPO as PPO
from .methods.prioritized_sweeping import PrioritizedSweeping as PrioritizedSweeping
from .methods.q_learning import QLearning as QLearning
from .methods.sac import SAC as SAC
from .methods.sarsa import Sarsa as Sarsa
from .methods.td import TD as TD
from .planning.average import average_reward as average_reward
from .planning.fixed_point import fixed_point as fixed_point
from .planning.solving import solve as solve
from .predictor.estimator import TDPredictor as TDPredictor
from .reports.overview import plot as plot

__version__: str

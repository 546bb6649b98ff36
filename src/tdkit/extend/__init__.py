"""What you build your own rule, features or compiled environment from. docs/extending.md shows how."""

from tdkit.core.compiler import Part, Scratch, inline
from tdkit.core.options import option
from tdkit.core.random import Random
from tdkit.engine.policies import highest
from tdkit.engine.rules.base import Moment, Rule, Wrapper
from tdkit.engine.rules.bootstrapping import Target
from tdkit.engine.step_sizes import StepSize
from tdkit.engine.weights.base import Weights
from tdkit.envs.twin import Twin
from tdkit.extend.twin_env import TwinEnv
from tdkit.features.encoders import Dense
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.prediction import Prediction
from tdkit.learners.shared_options import MultiStep

__all__ = [
    "Control",
    "Dense",
    "Kit",
    "Moment",
    "MultiStep",
    "Part",
    "Prediction",
    "Random",
    "Rule",
    "Scratch",
    "StepSize",
    "Target",
    "Twin",
    "TwinEnv",
    "Weights",
    "Wrapper",
    "highest",
    "inline",
    "option",
]

"""What a rule of one's own can rely on: roles, wrappers and changeable options."""

import numpy as np
import pytest
import torch

import tdkit as td
from tdkit.extend import Control, Rule, Weights, Wrapper, option

pytestmark = pytest.mark.usefixtures("interpreted")


class WrappedSarsa(td.Sarsa):
    def rule(self, kit):
        inner = super().rule(kit)
        return Wrapper(inner.weights, inner)


@pytest.mark.parametrize("options", [{"n": 40}, {"lam": 0.8}, {}], ids=str)
def test_a_wrapper_that_overrides_nothing_changes_nothing(options):
    plain, wrapped = (cls("CliffWalking-v1", seed=0, **options) for cls in (td.Sarsa, WrappedSarsa))
    plain.learn(steps=300), wrapped.learn(steps=300)
    assert plain.q.any()
    np.testing.assert_array_equal(wrapped.q, plain.q)


def test_a_wrapper_passes_on_every_method_of_a_rule():
    methods = {name for name, member in vars(Rule).items() if callable(member)}
    assert methods <= vars(Wrapper).keys()


class WithTarget(Rule):
    target: Weights

    def update(self, now, reward, terminated, after):
        self.weights.add(now.x, now.action, 0.1)
        return 0.0


class TwoNetworks(td.QLearning):
    def rule(self, kit):
        return WithTarget(kit.weights(), kit.weights())


@pytest.mark.parametrize("network", [(8,), torch.nn.Linear(4, 2)], ids=["sizes", "module"])
def test_each_call_of_weights_gives_a_network_of_its_own(network, tmp_path):
    agent = TwoNetworks("CartPole-v1", network=network, seed=0)
    online, target = agent.weights, agent.feeder.agent.rule.target.read()
    agent.learn(steps=5)
    agent.alpha = 0.1  # the parts are made again, around the same networks
    agent.save(tmp_path / "agent.td")
    code = {} if network == (8,) else {"network": torch.nn.Linear(4, 2)}
    loaded = td.load(tmp_path / "agent.td", cls=TwoNetworks, **code)
    assert not np.array_equal(loaded.weights, online)
    np.testing.assert_array_equal(loaded.weights, agent.weights)
    np.testing.assert_array_equal(loaded.feeder.agent.rule.target.read(), target)


def test_the_declaration_says_whether_an_option_can_change():
    class Mine(Control):
        fixed_alpha: float = option(default=0.1, help="Its name does not make it changeable.")
        rate: float = option(default=0.1, help="Changeable.", changeable=True)
        scheduled: float = option(default=0.1, help="Changeable, as it is a setting.")

        def rule(self, kit):
            kit.setting("scheduled")
            return Rule(kit.weights())

    agent = Mine("Taxi-v4")
    agent.rate, agent.scheduled = 0.2, 0.3
    assert (agent.rate, agent.scheduled) == (0.2, 0.3)
    with pytest.raises(AttributeError, match="fixed_alpha cannot be changed"):
        agent.fixed_alpha = 0.2


def test_a_methods_chain_of_classes_stays_short():
    assert len(td.TD.__mro__[:-1]) <= 8

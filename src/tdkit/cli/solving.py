"""`tdkit solve` and `tdkit list`."""

import inspect
from typing import TYPE_CHECKING, Annotated, Any

import gymnasium
import typer

import tdkit as td
from tdkit import features, methods
from tdkit.cli import arguments, output
from tdkit.envs.grid import Grid
from tdkit.envs.problem import Problem

if TYPE_CHECKING:
    from tdkit.planning.solving import Solution

_WIDEST_GRID = 16  # cells, beyond which the values would not fit a terminal
_COMPILED = (
    "FrozenLake",
    "CliffWalking",
    "Taxi",
    "Blackjack",
    "CartPole",
    "MountainCar-",
    "Acrobot",
    "Pendulum",
)


def solve(
    env: arguments.Env,
    gamma: float = 0.99,
    policy: Annotated[
        str | None, typer.Option(help="Evaluate this: uniform, a list of actions or a saved learner.")
    ] = None,
    method: Annotated[str, typer.Option(help="value_iteration, policy_iteration or modified_...")] = "auto",
    horizon: Annotated[int | None, typer.Option(help="Count only this many steps.")] = None,
    tolerance: float = 1e-8,
    mask_actions: Annotated[bool, typer.Option("--mask-actions", help="Obey the action masks.")] = False,
    seed: Annotated[int | None, typer.Option(help="Has no effect: solving draws nothing.")] = None,
    env_option: arguments.EnvOptions = None,
    plot: output.Plot = None,
    json: output.Json = False,
) -> None:
    """Compute exact values by dynamic programming."""
    output.check_outputs(plot=plot)
    problem = Problem(arguments.environment(env, env_option), mask_actions=mask_actions)
    given = policy and arguments.value(policy)
    given = td.load(given) if isinstance(given, str) and given != "uniform" else given
    settings: dict[str, Any] = {"gamma": gamma, "horizon": horizon, "tolerance": tolerance}
    solution = td.solve(problem, policy=given, method=method.replace("-", "_"), **settings)
    if plot:
        td.plot(solution, None, plot, env=problem)
    if json:
        fields = ("start_value", "iterations", "v", "q", "policy", "reachable")
        return output.print_json(
            {"env": problem.name, **settings, **{f: getattr(solution, f) for f in fields}}
        )
    within = f", within {horizon:,} steps" if horizon else ""
    print(
        f"{problem.name}: {'optimal' if policy is None else 'the policy’s'} values at γ = {gamma:g}{within}"
    )
    states = f"{len(solution.v):,} ({solution.reachable.sum():,} reachable)"
    output.print_facts(
        {
            "start value": f"{solution.start_value:.8g}",
            "states": states,
            "iterations": f"{solution.iterations:,}",
        }
    )
    if problem.grid is not None and max(problem.grid.cells.shape) <= _WIDEST_GRID:
        _print_grid(problem.grid, solution)
    return None


def _print_grid(grid: Grid, solution: "Solution") -> None:
    """Each cell's value or, where the agent never acts, the cell's character."""
    cells = [
        output.text(value) if reachable else cell
        for value, reachable, cell in zip(solution.v, solution.reachable, grid.cells.flat, strict=True)
    ]
    width, columns = max(map(len, cells)), grid.cells.shape[1]
    print()
    for start in range(0, len(cells), columns):
        print("".join(cell.rjust(width + 2) for cell in cells[start : start + columns]))


def catalogue(json: output.Json = False) -> None:
    """Show the algorithms, the features and the environments."""

    def summary(cls: type) -> str:
        return " ".join((inspect.getdoc(cls) or "").split("\n\n")[0].replace("`", "").split())

    algorithms = {name: summary(cls) for name, cls in methods.learners().items()}
    kinds = {name.lower(): getattr(features, name) for name in features.__all__ if name != "Features"}
    usage = {name: f"{name}({', '.join(inspect.signature(cls).parameters)})" for name, cls in kinds.items()}
    compiled = sorted(id for id in gymnasium.registry if id.startswith((*_COMPILED, "tdkit/")))
    others = sorted(gymnasium.registry.keys() - compiled)
    if json:
        environments = {"compiled": compiled, "other": others}
        return output.print_json({"algorithms": algorithms, "features": usage, "environments": environments})
    output.print_table(["--algorithm", ""], algorithms.items())
    print()
    output.print_table(["--features", ""], [(usage[name], summary(cls)) for name, cls in kinds.items()])
    print()
    output.print_table(
        ["Environments", ""], [("compiled", ", ".join(compiled)), ("in Python", ", ".join(others))]
    )
    return None

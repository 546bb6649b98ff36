"""`tdkit learn` and `tdkit evaluate`."""

import os
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import tdkit as td
from tdkit import methods
from tdkit.cli import arguments, output
from tdkit.core.files import expanded, replaceable
from tdkit.learners.assess import Standing, assess, exact_values
from tdkit.learners.evaluate import CAP
from tdkit.learners.learner import Learner
from tdkit.learners.method import Method

_PREDICTION_EPISODES = 1000  # by default, since a prediction has no greedy return to settle


@arguments.with_learner_flags()
def learn(
    env: arguments.Env,
    algorithm: Annotated[
        str | None, typer.Option(help="`tdkit list` shows them. By default, the one that suits ENV.")
    ] = None,
    episodes: Annotated[
        str | None, typer.Option(metavar="N", help="By default it learns until the greedy return settles.")
    ] = None,
    steps: Annotated[str | None, typer.Option(metavar="N", help="Instead of episodes.")] = None,
    every: Annotated[
        str | None, typer.Option(metavar="N", help="The steps between checks in the log.")
    ] = None,
    log: Annotated[Path | None, typer.Option(help="Write the checks and episodes in this folder.")] = None,
    env_option: arguments.EnvOptions = None,
    save: Annotated[Path | None, typer.Option(help="Save the learner in this file.")] = None,
    plot: output.Plot = None,
    json: output.Json = False,
    **flags: Any,
) -> None:
    """Learn a policy, or a policy's values, and compare the result with the exact answer."""
    options = arguments.learner_options(flags)
    run = arguments.learner_options({"episodes": episodes, "steps": steps, "every": every})
    output.check_outputs(save, plot=plot)
    made = arguments.environment(env, env_option, options.get("max_episode_steps"))
    agent = td.auto(made, **options) if algorithm is None else methods.find(algorithm)(made, **options)
    if not agent.controls and episodes is None and steps is None:
        run["episodes"] = _PREDICTION_EPISODES
    if plot and isinstance(agent, Learner):
        run |= {"record_td_errors": "sample", "truth": None if agent.controls else exact_values(agent)}
    began = time.perf_counter()
    history = agent.learn(log=log, **run)
    seconds = time.perf_counter() - began
    if save:
        agent.save(save)
    standing = assess(agent)
    if plot:
        td.plot(agent, history, plot, standing=standing)
    late = history.returns[-max(len(history.returns) // 10, 1) :]
    result = {
        "env": agent.problem.name,
        "algorithm": methods.flag_name(type(agent)),
        "seed": agent.seed,
        "episodes": len(history.returns),
        "steps": history.steps,
        "compiled": history.compiled,
        "seconds": seconds,
        "late_return": late.mean() if len(late) else None,
        "stopped": history.stopped,
    }
    if json:
        return output.print_json(result | _named(standing, agent))
    kind = "compiled" if history.compiled else "Python"
    print(
        f"{type(agent).__name__} on {result['env']}, seed {agent.seed}: {result['episodes']:,} episodes, "
        f"{history.steps:,} steps in {seconds:.2f} s ({kind} environment)"
    )
    if history.stopped:
        print(history.stopped)
    facts = _facts(standing, agent)
    if len(late) and agent.controls:
        facts["while exploring"] = f"{output.text(late.mean())} over the last {len(late):,} episodes"
    return output.print_facts(
        facts | {name: str(path) for name, path in (("saved", save), ("plot", plot), ("log", log)) if path}
    )


def _named(standing: Standing, agent: Method) -> dict[str, Any]:
    """A standing under the names that the JSON output gives it."""
    names = {
        "return": ("greedy_return" if agent.controls else "policy_return", "best_return"),
        "reward per step": ("greedy_reward_per_step", "best_reward_per_step"),
        "start value": ("start_value", "exact_start_value"),
    }
    reached, best = names[standing.measure]
    return {
        reached: standing.reached,
        best: standing.best,
        "standard_error": standing.standard_error,
        "rms_error": standing.rms_error,
        "capped": standing.capped,
    }


def _facts(standing: Standing, agent: Method) -> dict[str, str]:
    """A standing in words."""
    reached, best = output.text(standing.reached), output.text(standing.best)
    if standing.rms_error is not None:
        return {"start value": reached, "exact": best, "RMS error": output.text(standing.rms_error)}
    name = f"{'greedy' if agent.controls else 'policy'} {standing.measure}"
    if standing.standard_error is not None:
        cut = f", of which {standing.capped} were cut off at {CAP:,} steps" if standing.capped else ""
        return {
            name: f"{reached} ± {standing.standard_error:.2g} (mean and standard error of 100 episodes{cut})"
        }
    limit = f", within {agent.problem.limit:,} steps" if agent.problem.limit else ""
    remark = "it may never end an episode" if standing.reached == -np.inf else f"exact{limit}"
    return {name: f"{reached} ({remark})", "best possible": best}


def evaluate(
    file: Annotated[Path, typer.Argument(help="A saved learner.")],
    episodes: int = 100,
    seed: int | None = None,
    env: Annotated[str | None, typer.Option(help="Play this environment instead of its own.")] = None,
    env_option: arguments.EnvOptions = None,
    max_episode_steps: int | None = None,
    explore: Annotated[bool, typer.Option("--explore", help="Act as while learning.")] = False,
    video: Annotated[Path | None, typer.Option(help="Film one more episode in this file (.gif).")] = None,
    plot: output.Plot = None,
    json: output.Json = False,
) -> None:
    """Play a saved learner's greedy policy."""
    output.check_outputs(plot=plot)
    if env_option and env is None:
        raise ValueError("--env-option needs --env, to say which environment to make")
    made = env and arguments.environment(env, env_option, max_episode_steps)
    agent, filmed = _learner_in(file, made), None
    if video:
        from tdkit.reports.video import film

        for driver in ("SDL_AUDIODRIVER", "SDL_VIDEODRIVER"):  # or pygame complains on a server
            os.environ.setdefault(driver, "dummy")
        filmed = film(agent, video, seed=seed, explore=explore, max_episode_steps=max_episode_steps)
    played = td.evaluate(agent, episodes, seed=seed, explore=explore, max_episode_steps=max_episode_steps)
    if plot:
        td.plot(agent, None, plot, evaluation=played)
    cut = int(played.truncated.sum())
    if json:
        result = {"mean": played.mean, "standard_error": played.standard_error, "truncated": cut}
        return output.print_json({"env": agent.problem.name, **result, "returns": played.returns})
    print(f"{type(agent).__name__} on {agent.problem.name}: {episodes:,} episodes")
    margin = f" ± {played.standard_error:.2g} (standard error)" if episodes > 1 else ""
    facts = {
        "mean return": output.text(played.mean) + margin,
        "range": f"{output.text(played.returns.min())} to {output.text(played.returns.max())}",
        "mean length": output.text(played.lengths.mean()),
    }
    if cut:
        facts["truncated"] = f"{cut:,}, at the step limit"
    if filmed:
        facts["video"] = f"{video}: {filmed.steps:,} steps, with a return of {output.text(filmed.mean)}"
    return output.print_facts(facts)


def export(
    file: Annotated[Path, typer.Argument(help="A saved learner.")],
    out: Annotated[Path | None, typer.Option(help="The ONNX file; by default FILE, ending in .onnx.")] = None,
    env: Annotated[str | None, typer.Option(help="Its environment, if the file cannot rebuild that.")] = None,
    env_option: arguments.EnvOptions = None,
    json: output.Json = False,
) -> None:
    """Write a saved learner's greedy policy as an ONNX file, which runs without tdkit."""
    out = out or file.with_suffix(".onnx")
    if replaceable(out) == expanded(file).resolve():
        raise ValueError(f"{out} is the saved learner itself. Pass another --out.")
    agent = _learner_in(file, env and arguments.environment(env, env_option))
    agent.export(out)
    if json:
        return output.print_json({"env": agent.problem.name, "out": out})
    return print(f"{type(agent).__name__} on {agent.problem.name}: its policy is in {out}")


def _learner_in(file: Path, env: Any) -> Method:
    agent = td.load(file, env=env) if env else td.load(file)
    if not isinstance(agent, Method):
        raise ValueError(f"{file} holds a {type(agent).__name__}, which does not play an environment")
    return agent

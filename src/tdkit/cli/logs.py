"""`tdkit record`, `tdkit fit-q` and `tdkit estimate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

import tdkit as td
from tdkit.cli import arguments, output
from tdkit.learners.method import Method

if TYPE_CHECKING:
    from tdkit.offline.evaluation import Estimate

Log = Annotated[Path, typer.Argument(help="A table of transitions, such as `tdkit record` writes.")]
Spaces = Annotated[
    str | None, typer.Option("--env", help="The Gymnasium id whose spaces the log has, if there is one.")
]
Features = Annotated[
    str | None, typer.Option(help="Such as tiles(8). By default a table, or bumps on the log.")
]
Decimal = Annotated[str | None, typer.Option(help="The file's decimal mark.")]
Encoding = Annotated[str | None, typer.Option(help="The file's encoding, if it is not UTF-8.")]
_POLICY = "A saved learner, uniform, or a list with an action or probabilities for each state."


def record(
    env: arguments.Env,
    out: Annotated[Path, typer.Option(help="The log's file: .csv, .tsv, .parquet or .jsonl.")],
    policy: Annotated[str, typer.Option(help=_POLICY)] = "uniform",
    episodes: Annotated[str | None, typer.Option(metavar="N", help="By default 1,000.")] = None,
    steps: Annotated[str | None, typer.Option(metavar="N", help="Instead of episodes.")] = None,
    seed: int | None = None,
    explore: Annotated[bool, typer.Option("--explore", help="Act as while learning.")] = False,
    mask_actions: Annotated[bool, typer.Option("--mask-actions", help="Obey and log the masks.")] = False,
    env_option: arguments.EnvOptions = None,
    max_episode_steps: int | None = None,
    json: output.Json = False,
) -> None:
    """Play a policy, and write its transitions to a file."""
    length = arguments.learner_options({"episodes": episodes, "steps": steps}) or {"episodes": 1000}
    log = td.record(
        _policy(policy),
        arguments.environment(env, env_option, max_episode_steps),
        seed=seed,
        explore=explore,
        max_episode_steps=max_episode_steps,
        mask_actions=mask_actions or None,
        out=out,
        **length,
    )
    rows, ended = len(log["rewards"]), int(np.count_nonzero(log["terminated"] | log["truncated"]))
    mean = log["rewards"].sum() / ended
    if json:
        return output.print_json(
            {"env": env, "episodes": ended, "steps": rows, "mean_return": mean, "out": out}
        )
    print(f"{env}: {ended:,} episodes, {rows:,} steps")
    return output.print_facts({"mean return": output.text(mean), "saved": str(out)})


def fit_q(
    log: Log,
    env: Spaces = None,
    env_option: arguments.EnvOptions = None,
    gamma: float = 0.99,
    features: Features = None,
    model: Annotated[str, typer.Option(help="linear or trees.")] = "linear",
    caution: Annotated[float, typer.Option(help="Scales the distrust of rare actions. 0 is none.")] = 1.0,
    holdout: Annotated[
        float, typer.Option(help="The share of episodes that is kept for the estimate.")
    ] = 0.2,
    iterations: Annotated[int | None, typer.Option(help="By default, until the values settle.")] = None,
    seed: int | None = None,
    save: Annotated[Path | None, typer.Option(help="Save the learner in this file.")] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    json: output.Json = False,
) -> None:
    """Learn a policy from a log alone, and estimate it on episodes that were held out."""
    from tdkit.offline.sources import columns_of, spaces_of

    output.check_outputs(save)
    columns = columns_of(log, decimal=decimal, encoding=encoding)
    agent = td.FittedQ(
        _environment(env, env_option) or spaces_of(log, columns),
        gamma=gamma,
        features=features and arguments.value(features),
        model=model,
        caution=caution,
        holdout=holdout,
        iterations=iterations,
        seed=seed,
    ).fit(columns)
    if save:
        agent.save(save)
    try:
        result, facts = asdict(agent.estimate_), _facts(agent.estimate_)
    except ValueError as reason:  # the policy is sound all the same
        result, facts = {"value": None, "reason": str(reason)}, {"value": str(reason)}
    if json:
        return output.print_json({"seed": agent.seed, "steps": len(columns["rewards"]), **result})
    print(f"FittedQ on {len(columns['rewards']):,} steps, seed {agent.seed}")
    spaces = {
        "observations": str(agent.problem.observations.space),
        "actions": str(agent.problem.action_space),
    }
    return output.print_facts(spaces | facts | ({"saved": str(save)} if save else {}))


def estimate(
    policy: Annotated[str, typer.Argument(help=_POLICY)],
    log: Log,
    env: Spaces = None,
    env_option: arguments.EnvOptions = None,
    gamma: Annotated[float | None, typer.Option(help="By default the learner's, or else 0.99.")] = None,
    features: Features = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    json: output.Json = False,
) -> None:
    """Estimate a policy's value from a log that played no part in choosing it."""
    from tdkit.offline.sources import columns_of

    found = td.estimate(
        _policy(policy),
        columns_of(log, decimal=decimal, encoding=encoding),
        spaces=_environment(env, env_option),
        gamma=gamma,
        features=features and arguments.value(features),
    )
    return output.print_json(asdict(found)) if json else output.print_facts(_facts(found))


def _environment(env: str | None, options: list[str] | None) -> Any:
    if options and env is None:
        raise ValueError("--env-option needs --env, to say which environment to make")
    return env and arguments.environment(env, options)


def _policy(text: str) -> Any:
    if text == "uniform" or text.lstrip().startswith("["):
        return arguments.value(text)
    agent = td.load(text)
    if not isinstance(agent, Method):
        raise ValueError(f"{text} holds a {type(agent).__name__}, which has no policy")
    return agent


def _facts(found: "Estimate") -> dict[str, str]:
    """An estimate in words."""
    value, low, high = map(output.text, (found.value, found.low, found.high))
    judged = np.isfinite(found.high)
    return {
        "value": f"{value} (95% interval {low} to {high})" if judged else "the log cannot judge this policy",
        "logged": output.text(found.logged),
        "unsupported": f"{found.unsupported:.1%} of the policy's steps",
        "episodes": f"{found.episodes:,}",
    }

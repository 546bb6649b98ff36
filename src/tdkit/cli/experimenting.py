"""`tdkit sweep` and `tdkit reproduce`."""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import tdkit as td
from tdkit.cli import arguments, output

_MOST_ROWS = 30


@arguments.with_learner_flags("seed")
def sweep(
    env: arguments.Env,
    algorithm: Annotated[
        str, typer.Option(help="One or more, with commas. `tdkit list` shows them.")
    ] = "sarsa",
    seeds: Annotated[str, typer.Option(metavar="N", help="How many, or a list with commas.")] = "10",
    episodes: Annotated[str | None, typer.Option(metavar="N", help="In each run; by default 1,000.")] = None,
    steps: Annotated[str | None, typer.Option(metavar="N", help="Instead of episodes.")] = None,
    truth: Annotated[
        bool, typer.Option("--truth", help="Score by the error against the exact values.")
    ] = False,
    score: Annotated[
        str | None, typer.Option(help="return or length, over the whole run; or greedy, at its end.")
    ] = None,
    points: Annotated[int, typer.Option(help="The most points in a learning curve.")] = 250,
    seed: Annotated[int | None, typer.Option(help="Chooses another series of seeds.")] = None,
    workers: Annotated[int | None, typer.Option(help="By default, one for each core.")] = None,
    cluster: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    env_option: arguments.EnvOptions = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the runs and the report. It resumes.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="The HTML report; by default OUT/report.html.")] = None,
    plot: output.Plot = None,
    json: output.Json = False,
    **flags: Any,
) -> None:
    """Compare learners and settings over many seeds. An option with commas, --alpha 0.1,0.5, is swept."""
    from tdkit.experiments.results.report import finalists, ranked, verdict

    fixed, grid = _fixed_and_swept(flags)
    length = arguments.learner_options({"episodes": episodes, "steps": steps}) or {"episodes": 1000}
    listed = arguments.values(seeds)
    # The sweep makes its own folder.
    made = out and out.resolve()
    output.check_outputs(*(path for path in (report, plot) if path and path.parent.resolve() != made))
    if plot:
        from tdkit.reports.figures import picture_format

        picture_format(plot)
    limits = grid.get("max_episode_steps", [fixed.get("max_episode_steps")])
    limit = max(limits, key=lambda each: each if type(each) is int else 0)
    began = time.perf_counter()
    with warnings.catch_warnings(), _resumable(out):
        warnings.filterwarnings("ignore", ".* runs failed")  # they are listed below
        results = td.sweep(
            [name.strip() for name in algorithm.split(",")],
            arguments.environment(env, env_option, limit),
            grid=grid,
            seeds=listed if len(listed) > 1 else listed[0],
            truth=truth,
            score=score,
            points=points,
            seed=seed,
            workers=workers,
            cluster=cluster,
            out=out,
            **length,
            **fixed,
        )
    seconds = time.perf_counter() - began
    for reason, count in list(results.failures.items())[:5]:
        print(f"{count:,} runs failed with {reason}", file=sys.stderr)
    if report := report or (out and out / "report.html"):
        results.report(report)
    if plot:
        results.plot(plot)
    table, written = ranked(results), {"runs": out, "report": report, "plot": plot}
    if json:
        best = results.best().to_dict() if finalists(results) else None
        counts = {name: table[name].sum() for name in ("runs", "diverged", "failed")}
        head = {"env": results.about.env, "score": results.scoring.measure, **counts, "seconds": seconds}
        output.print_json(head | {"best": best, "summary": table.to_dict("records"), "report": report})
    else:
        print(f"{results.about.env}, in {seconds:.2f} s: {results.census()}\n")
        shown = table.drop(columns=["iqm_low", "iqm_high", "scored"])[:_MOST_ROWS]
        output.print_table(
            list(shown), shown.astype(object).where(shown.notna(), None).itertuples(index=False)
        )
        if len(table) > _MOST_ROWS:
            print(f"... and {len(table) - _MOST_ROWS:,} more")
        print()
        print("\n".join(verdict(results)))
        if any(written.values()):
            output.print_facts({name: str(path) for name, path in written.items() if path})
    if table["failed"].sum() == len(results):
        raise ValueError("Every run failed")


def _fixed_and_swept(flags: dict[str, Any]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The learners' options that were given one value, and those that were given several."""
    fixed, grid = {}, {}
    for name, flag in flags.items():
        if flag is None:
            continue
        values = arguments.values(flag) if isinstance(flag, str) else [flag]
        if len({repr(value) for value in values}) < len(values):
            raise ValueError(
                f"--{name.replace('_', '-')} {flag} sweeps one value twice. If that is meant as a "
                f'single list, write "({flag})".'
            )
        if len(values) == 1:
            fixed[name] = values[0]
        else:
            grid[name] = values
    return fixed, grid


@contextmanager
def _resumable(out: Path | None) -> Iterator[None]:
    """On Ctrl-C, say that the sweep can be carried on."""
    try:
        yield
    except KeyboardInterrupt:
        if out:
            print(
                f"Stopped. The finished runs are in {out}, and the same command carries on.", file=sys.stderr
            )
        raise


def reproduce(
    name: Annotated[str | None, typer.Argument(help="A figure's name, or all.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the pictures; by default this one.")
    ] = None,
    seed: int = 0,
    show_list: Annotated[bool, typer.Option("--list", help="Show the names.")] = False,
    plot: output.Plot = None,
    json: output.Json = False,
) -> None:
    """Draw a published figure, and print our numbers beside its own. Exit status 1 if a claim fails."""
    from tdkit.experiments import paper

    if show_list or name is None:
        titles = {each: paper.title(each) for each in paper.names()}
        return output.print_json(titles) if json else output.print_facts(titles)
    names = paper.names() if name == "all" else [paper.find(name)]
    if plot and name == "all":
        raise ValueError("--plot takes one figure. For all of them, give a folder with --out.")
    if out:
        out.mkdir(parents=True, exist_ok=True)
    paths = [plot or (out or Path()) / f"{each}.png" for each in names]
    output.check_outputs(plot=paths[0])
    found = []
    for result in _reproduced([(each, seed, path) for each, path in zip(names, paths, strict=True)]):
        found.append(result)
        if not json:
            _print_claims(result)
    failed = [result["name"] for result in found if not result["holds"]]
    if json:
        output.print_json(found if name == "all" else found[0])
    else:
        count = sum(len(result["claims"]) for result in found)
        print(f"Claims fail in {', '.join(failed)}." if failed else f"All {count} claims hold.")
    raise typer.Exit(1 if failed else 0)


def _reproduced(jobs: list[tuple[str, int, Path]]) -> Any:
    """The figures' results, in order. Compiling and drawing hold the GIL, so several go to processes."""
    if len(jobs) == 1:
        return [_one_figure(*jobs[0])]
    from joblib import Parallel, cpu_count, delayed

    warnings.filterwarnings("ignore", "A worker stopped")  # joblib takes the compiler's memory for a leak
    shared = Parallel(min(cpu_count(), 8), return_as="generator", batch_size=1)
    return shared(delayed(_one_figure)(name, seed, path.absolute()) for name, seed, path in jobs)


def _one_figure(name: str, seed: int, path: Path) -> dict[str, Any]:
    paper = td.reproduce(name, seed)
    paper.save(path)
    claims = [asdict(claim) for claim in paper.claims]
    head = {"name": name, "title": paper.title, "holds": paper.holds}
    return head | {"claims": claims, "notes": paper.notes, "picture": path}


def _print_claims(result: dict[str, Any]) -> None:
    def row(claim: dict[str, Any]) -> list[str]:
        within = claim["tolerance"]
        digits = 6 if within and within < 1e-3 * abs(claim["expected"]) else 4
        ours, published, expected = (
            "" if claim[key] is None else f"{claim[key]:.{digits}g}"
            for key in ("ours", "published", "expected")
        )
        test = expected + (f" ± {within:.3g}" if within else "")
        return [claim["what"], ours, published, test, "ok" if claim["holds"] else "FAILS"]

    print(f"{result['title']} ({result['picture']})\n", flush=True)
    output.print_table(["claim", "ours", "published", "must be", ""], map(row, result["claims"]))
    if result["notes"]:
        print("\n" + "\n".join(result["notes"]))
    print(flush=True)

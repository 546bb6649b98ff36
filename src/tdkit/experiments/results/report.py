"""A sweep in words, and as an HTML page."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdkit.experiments.results.labels import label

if TYPE_CHECKING:
    from tdkit.experiments.results.results import Results
    from tdkit.reports.page import Page

_MOST_ROWS = 200
_HEADINGS = {"iqm": "IQM", "iqm_low": "low", "iqm_high": "high"}


def finalists(results: "Results") -> "Results | None":
    """`results.finalists()`, or None if there is no code to run, or no score to go by."""
    return results.finalists() if results.repeatable and np.isfinite(results.means).any() else None


def verdict(results: "Results") -> list[str]:
    """Which setting is best, and whether its algorithm really beats the others."""
    if not np.isfinite(results.means).any():
        if results.counts()["without an episode"].any():
            return ["No run has a score. Run for longer, or set max_episode_steps."]
        return ["No run has a score."]
    fresh, measure = finalists(results), f"mean {results.scoring.label}"
    if fresh is None:
        row = results.ranking()[0]
        return [
            f"Best: {label(results.settings[row])}, with a {measure} of {results.means[row]:.4g}. That "
            "is flattered by selection: it was not measured again on fresh seeds."
        ]
    best = fresh.summary().iloc[0]
    lost = f", of which {best['runs'] - best['scored']:,} were lost" if best["scored"] < best["runs"] else ""
    sentences = [
        f"Best: {label(fresh.settings[0])}. On {best['runs']:,} fresh seeds{lost}, its {measure} is "
        f"{best['mean']:.4g} (95% interval {best['low']:.4g} to {best['high']:.4g})."
    ]
    for pair in fresh.compare({"algorithm": fresh.settings[0]["algorithm"]}).itertuples():
        if pair.significant:
            relation = "beats" if pair.difference * results.scoring.sign > 0 else "loses to"
        else:
            relation = "cannot be told from"
        sentences.append(
            f"There it {relation} {pair.second}: the difference is {pair.difference:.3g} ({pair.low:.3g} to "
            f"{pair.high:.3g})."
        )
    return sentences


def ranked(results: "Results") -> Any:
    """The summary table, with the best setting first."""
    return results.summary().iloc[results.ranking()]


def page(results: "Results") -> "Page":
    """The report: a verdict, the plots and the tables."""
    from tdkit.experiments.results import plots
    from tdkit.reports.page import Page

    about, scoring = results.about, results.scoring
    fixed = f" All have {label(about.options)}." if about.options else ""
    score = f"{'final' if scoring.greedy else 'mean'} {scoring.label}"
    page = Page(f"Sweep on {about.env}").verdict(" ".join(verdict(results)))
    page.text(
        f"{results.census()}. Each run lasts {scoring.total:,} {scoring.unit}. Its score is its {score}, "
        f"and {'higher' if scoring.sign > 0 else 'lower'} is better.{fixed} A run that "
        "diverged, failed or finished no episode is lost: it is in no mean, and its setting ranks last."
    )

    def table(frame: Any) -> None:
        page.table([_HEADINGS.get(name, name) for name in frame], frame[:_MOST_ROWS].itertuples(index=False))
        if len(frame) > _MOST_ROWS:
            page.text(f"These are the first {_MOST_ROWS} rows of {len(frame):,}.")

    if results.failures:
        page.heading("Failed runs").table(["error", "runs"], list(results.failures.items())[:20])
    if fresh := finalists(results):
        page.heading("Each algorithm at its best")
        page.text("Run again on fresh seeds, so that the luck that helped a setting win is not in its score.")
        table(fresh.summary().drop(columns="scored"))
    page.heading("Learning curves").figure(results.plot_curves(), "Means over seeds, with 95% bands.")
    if keys := plots.varied(results)[:6]:
        page.heading("Sensitivity")
    for key in keys:
        caption = f"The score by {key}, with 95% bands. A cross marks a setting that lost runs."
        page.figure(results.plot_sensitivity(key), caption)
    if both := plots.heat_keys(results):
        rest = ", with the other options at their best" if len(keys) > 2 else ""
        page.figure(results.plot_heat_map(*both), f"The score by {both[0]} and {both[1]}{rest}.")
    page.heading("Every setting").text(
        "The best is first. IQM is the interquartile mean. Low and high bound 95% intervals."
    )
    table(ranked(results).drop(columns="scored"))
    if len(results.settings) > 1:
        pairs = results.compare("best")
        page.heading("The leader against the rest").text(
            f"How far {pairs['first'][0]} is above each other setting, seed by seed. The intervals and "
            "p-values allow for every pair of settings having been looked at."
        )
        pairs = pairs.drop(columns="first").rename(columns={"second": "setting"})
        table(pairs.sort_values("difference", key=abs))
    return page

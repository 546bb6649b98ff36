from functools import partial

import numpy as np
import pytest
from scipy import stats

import tdkit as td
from tdkit.learners.method import Method

CLIFF = {"env": "CliffWalking-v1", "gamma": 1.0}


@pytest.fixture(scope="module")
def results():
    grid = {"alpha": [0.5, 0.01, 0.1], "epsilon": [0.05, 0.3]}
    return td.sweep([td.Sarsa, td.QLearning], **CLIFF, grid=grid, seeds=12, episodes=100)


class Lottery(Method):
    """Its score is pure luck, about `level`. With `risk`, it may diverge."""

    ticket: int = 0
    level: float = 0.0
    risk: float = 0.0

    def learn(self, *, episodes=None, steps=None, progress=True):
        random = np.random.default_rng([self.seed, self.ticket])
        if random.random() < self.risk:
            raise td.DivergenceError
        return td.History(random.normal(self.level, size=1), np.ones(1, int), np.zeros(1, bool), 1, False)


lottery = partial(td.sweep, env="CliffWalking-v1", episodes=1, workers=1)


def test_summary_has_a_row_for_each_setting(results):
    summary, groups = results.summary(), results.runs.groupby(["algorithm", "alpha", "epsilon"], sort=False)
    np.testing.assert_allclose(summary["mean"], groups.score.mean())
    np.testing.assert_allclose(summary.iqm, groups.score.apply(stats.trim_mean, 0.25))
    assert ((summary.low < summary["mean"]) & (summary["mean"] < summary.high)).all()
    assert summary.equals(results.summary())


def test_comparisons_are_paired_and_corrected(results):
    pairs = results.compare()
    assert len(pairs) == 66
    assert pairs.second[0] == "Sarsa, alpha=0.5, epsilon=0.3"
    two = results.where(algorithm="Sarsa", alpha=0.5).compare()
    assert two.p[0] == pytest.approx(stats.ttest_rel(*results.scores[:2]).pvalue)
    assert two.p[0] < pairs.p[0] <= 66 * two.p[0] * (1 + 1e-9)
    named = results.compare({"algorithm": "Sarsa", "alpha": 0.5, "epsilon": 0.05})
    assert two.low[0] > named.low[0] > pairs.low[0]
    with pytest.raises(ValueError, match="must name one setting"):
        results.compare({"alpha": 0.5})


def test_the_winners_score_is_not_inflated():
    results = lottery(Lottery, grid={"ticket": range(100)}, seeds=4)
    best = results.best(seeds=400)
    assert best.ticket == results.means.argmax()
    assert best.selection_score > 0.8
    assert best.low < 0 < best.high < 0.25
    assert not results.compare("best").significant.any()


def test_a_setting_that_diverges_does_not_win_on_its_survivors():
    grid = [{"level": [5.0], "risk": [0.5]}, {"level": [1.0]}, {"level": [0.0]}]
    assert lottery(Lottery, grid=grid, seeds=30).best().level == 1


def test_the_lowest_error_wins():
    walk = {"env": "tdkit/RandomWalk19-v0", "gamma": 1.0, "truth": True, "episodes": 10}
    assert td.sweep(td.TD, **walk, grid={"alpha": [0.01, 0.8, 0.1]}).best().alpha == 0.8


def test_finalists_are_each_algorithms_best_on_other_seeds(results):
    fresh = results.finalists()
    assert [row["algorithm"] for row in fresh.settings] == ["Sarsa", "QLearning"]
    assert not set(fresh.seeds) & set(results.seeds)
    assert fresh.means[1] == pytest.approx(results.where(algorithm="QLearning").best().score)
    with pytest.raises(ValueError, match="No setting has"):
        results.where(alpha=0.7)


def test_plots_show_the_results(results, tmp_path):
    curves, by_alpha, _, heat, *_ = results.plot(tmp_path / "sweep.png").axes
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert curves.lines[3].get_ydata().tolist() == results.curves[3].tolist()
    assert len(curves.collections) == 12
    assert by_alpha.lines[0].get_xydata().tolist() == [
        [results.settings[i]["alpha"], results.means[i]] for i in (2, 4, 0)
    ]
    assert heat.images[0].get_array()[1, 2] == results.where(alpha=0.5, epsilon=0.3).means[0]


def test_the_report_stands_alone_and_text_stays_text(tmp_path):
    names = {"<script>$x^$": Lottery, "_other": partial(Lottery, ticket=1)}
    results = lottery(names, grid={"level": [0.0, 3.0], "risk": [0.0, 0.5]}, seeds=6)
    results.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;$x^$" in page
    assert "<script" not in page
    assert page.count("src=") == page.count('src="data:image/png') == 4
    assert f"{results.runs.diverged.sum()} diverged" in page
    assert "level=3, risk=0. On 6 fresh seeds" in page

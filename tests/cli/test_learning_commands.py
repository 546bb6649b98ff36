import io
import itertools
import json
import random
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import tdkit as td
from tdkit.cli import arguments, main


def result(run, line):
    status, output, errors = run(f"{line} --json")
    assert (status, errors) == (0, "")
    return json.loads(output)


def test_the_main_job(run):
    line = "learn Taxi-v4 --algorithm sarsa --episodes 20000 --seed 0"
    status, output, _ = run(f"{line} --plot taxi.png --save taxi.td")
    assert status == 0
    assert re.search(r"greedy return +7\.\d+.*\n +best possible +7\.93\n", output)
    assert Path("taxi.png").read_bytes().startswith(b"\x89PNG")
    learned = result(run, line)
    assert (learned["compiled"], learned["steps"]) == (True, td.load("taxi.td").total_steps)
    played = result(run, "evaluate taxi.td --episodes 2000 --seed 1 --plot played.svg")
    assert abs(played["mean"] - learned["greedy_return"]) < 4 * played["standard_error"]
    solved = result(run, "solve Taxi-v4 --gamma 1 --horizon 200 --policy taxi.td")
    assert solved["start_value"] == learned["greedy_return"]


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("line", "title"),
    [
        (
            "learn CliffWalking-v1 --algorithm QLearning --epsilon 'linear(1, 0.1, steps=50)' --steps 300",
            "greedy actions",
        ),
        ("learn tdkit/RandomWalk-v0 --algorithm td --features aggregate:2 --episodes 9", "exact values"),
        ("learn tdkit/AccessControl-v0 --algorithm differential-sarsa --steps 1e2", "TD errors"),
        ("solve FrozenLake-v1 --env-option is_slippery=false --env-option map_name=8x8", "greedy actions"),
    ],
)
def test_each_problem_gets_the_picture_that_suits_it(run, line, title):
    assert run(f"{line} --plot picture.svg")[0] == 0
    assert title in Path("picture.svg").read_text()


def test_two_dimensional_states_get_a_surface(run):
    assert run("learn MountainCar-v0 --lam 0.9 --features tiles --steps 500 --plot picture.svg")[0] == 0
    assert "Value surface" in Path("picture.svg").read_text()


def test_solve_and_list(run):
    assert result(run, "solve CliffWalking-v1 --gamma 1")["v"][36] == -13
    assert result(run, "solve FrozenLake-v1 --gamma 1 --env-option is_slippery=False")["start_value"] == 1
    listed = result(run, "list")
    assert "q-learning" in listed["algorithms"]
    assert all(td.envs.problem.Problem(id).twin() for id in listed["environments"]["compiled"])
    assert "tdkit/RandomWalk-v0" in run("list")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn Taxi-v3", "Taxi-v4"),
        ("learn Taxi-v4 --algorithm sarsaa", "Did you mean 'sarsa'"),
        ("learn Taxi-v4 --alpha fast", "alpha"),
        ("learn Taxi-v4 --alpha nan", "alpha"),
        ("learn Taxi-v4 --episodes -3", "episodes"),
        ("learn Taxi-v4 --episodes 5 --steps 5", "exactly one"),
        ("learn Taxi-v4 --penalty 1", "no option 'penalty'"),
        ("learn Taxi-v4 --features 'tyles(3)'", "Did you mean 'tiles'"),
        ("learn Taxi-v4 --features 'tiles(grids=3)'", "tilings"),
        ("learn Taxi-v4 --env-option rainy", "key=value"),
        ("learn Taxi-v4 --env-option rainy=true", "rainy"),
        ("learn Taxi-v4 --steps 1e12 --plot nowhere/taxi.png", "does not exist"),
        ("learn Taxi-v4 --steps 1e12 --plot taxi.docx", ".png"),
        ("learn Pendulum-v1 --algorithm sarsa", "continuous"),
        ("solve CartPole-v1", "no exact model"),
        ("evaluate missing.td", "missing.td"),
    ],
)
def test_a_mistake_is_a_short_message(run, line, message):
    status, output, errors = run(line)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-3", 0.001),
        ("FALSE", False),
        ("8x8", "8x8"),
        ("64,64", [64, 64]),
        ("[SF,FG]", ["SF", "FG"]),
        ("Fourier:3", td.features.Fourier(3)),
        ("visit-count", td.schedules.VisitCount()),
        ("tiles(4, size=99)", td.features.Tiles(4, size=99)),
        ("__import__('os').getcwd()", "__import__('os').getcwd()"),
    ],
)
def test_values(text, expected):
    assert arguments.value(text) == expected


WORDS = ["tiles", "linear", "table", "swift", "steps=", "1", "-", "1e999", "9" * 400, *"()[]{}:,'*\0 x."]


def test_any_text_is_a_learner_or_a_clear_error():
    rng, accepted = random.Random(0), set()
    texts = ["".join(rng.choices(WORDS, k=rng.randrange(10))) for _ in range(500)]
    texts += map("".join, itertools.product(WORDS, repeat=2))
    texts += [*WORDS, "tiles:1", "tiles(1)", "linear(1,1,steps=1)"]
    for name, text in itertools.product(("alpha", "features"), texts):
        with suppress(ValueError, TypeError):
            for value in arguments.values(text):
                assert repr(td.TD(td.Spaces(3), **{name: value}).options[name]) == repr(value)
            accepted.add(f"{name}={text}")
    assert accepted >= {"alpha=1", "alpha=.1", "alpha=swift", "alpha=linear(1,1,steps=1)"}
    assert accepted >= {"features=tiles", "features=tiles:1", "features=tiles(1)"}
    assert not accepted & {"alpha=-1", "alpha=tiles", "alpha=1e999", "features=1", "features=swift"}


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize(
    "line", ["solve FrozenLake-v1", "list", "learn --help", "fit --help", "reproduce --list"]
)
def test_output_needs_no_unicode(line, encoding, monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, encoding, write_through=True))
    with pytest.raises(SystemExit) as stopped:
        main(line.split())
    assert stopped.value.code == 0
    assert b"\\u" not in written.getvalue()
    assert b"gamma = 0.99" in written.getvalue() or not line.startswith("solve")

import tdkit as td


def test_a_notebook_is_given_the_picture(interpreted):
    results = td.sweep(td.TD, "tdkit/RandomWalk-v0", seeds=2, episodes=2, workers=1)
    for figure in td.plot(td.solve("FrozenLake-v1"), env="FrozenLake-v1"), results.plot():
        assert figure._repr_png_().startswith(b"\x89PNG")

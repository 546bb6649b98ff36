"""Prediction from a table of sequences. `estimator.TDPredictor` is the way in.

The `task` and its target (`targets`) say what to predict. `data` sorts a table into sequences, and turns them
into steps, features and a timeline. `fitting` runs the stages of a fit, with the `curves` for horizons and
unfinished sequences, and the `solvers` for the whole future's value. `queries` asks a fitted model, and
`trials`, `comparison` and `findings` judge it. Matrices have a row per feature or output, and a column per
step.
"""

"""Prediction from a table of sequences. `estimator.TDPredictor` is the way in.

The `task` and its target (`targets`) say what to predict. `data` sorts a table into sequences, and turns them
into steps and features. `fitting` chooses among the `solvers`, and runs one. Matrices have a row per feature
or output, and a column per step.
"""

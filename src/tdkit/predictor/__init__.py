"""Prediction from a table of sequences. `predictor.TDPredictor` is the way in.

A table (`tables`, `files`) gives typed `columns`, which are sorted into `sequences`. The `task` turns those
into `steps`, and `encoding` into features. `selection` picks one of the solvers (`linear`, `fitted`,
`incremental`), and `training` runs it. Matrices have a row per feature or output, and a column per step.
"""

"""Predictions as curves over the time ahead, for horizons and for sequences that are far from finished.

`model.py` states the method.
"""

"""The stages of `fit`: study the table, search for a model, and fit it."""

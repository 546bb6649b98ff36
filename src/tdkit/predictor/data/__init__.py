"""From a table's columns to ordered sequences, their steps and their features."""

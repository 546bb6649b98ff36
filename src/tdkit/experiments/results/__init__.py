"""What a sweep gives: scores, curves, statistics, plots and a report."""

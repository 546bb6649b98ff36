"""The ways to solve for a predictor's weights or trees."""

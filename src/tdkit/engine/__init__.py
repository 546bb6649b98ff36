"""The compiled parts of a learner, and the loop that runs them."""

"""tdkit's own exceptions. Other bad input raises plain ValueError or TypeError."""


class DivergenceError(ArithmeticError):
    """Learning blew up: the weights, or the errors computed from them, are no longer finite."""


class CompileError(TypeError):
    """A user's rule, features or twin cannot run compiled. The message names the line and the fix."""


class TwinError(AssertionError, ValueError):
    """A twin is not the same problem as its environment: a failed check, and bad input to a learner."""

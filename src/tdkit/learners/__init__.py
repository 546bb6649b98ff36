"""The base classes of the public methods, and what is done with any of them."""

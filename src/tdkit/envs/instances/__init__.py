"""Live environments: examining them, copying them, telling whether they were edited, and closing them."""

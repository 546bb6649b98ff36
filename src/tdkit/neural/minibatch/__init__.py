"""Networks that learn from batches of rows, by Adam. Only `module.py` and `convolution.py` import torch."""

"""Update rules. Each is written once against `Weights`, and runs on any features."""

"""The twins and models that tdkit brings for environments that it knows."""

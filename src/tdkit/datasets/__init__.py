"""Example tables for `TDPredictor`."""

from tdkit.datasets.simulated import customers, purchases, subscriptions, tickets
from tdkit.datasets.weather_weeks import weather

__all__ = ["customers", "purchases", "subscriptions", "tickets", "weather"]

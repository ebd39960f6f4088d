"""Bridges to Stable-Baselines3 and Minari."""

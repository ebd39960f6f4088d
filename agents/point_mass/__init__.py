"""Agents for the point mass."""

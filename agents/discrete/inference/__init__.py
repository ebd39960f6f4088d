"""Beliefs about one group of coupled factors: exact, or as a mean field."""

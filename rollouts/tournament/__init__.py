"""Tournaments: agents trained, evaluated and compared under one protocol."""

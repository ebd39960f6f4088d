"""Formulas such as "alpha ~ group + age", and the designs that they make of a study's columns."""

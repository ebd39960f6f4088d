"""The machinery of simulation: where the consequences of simulated choices come from."""

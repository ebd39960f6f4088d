"""The machinery of compiled rollouts and of recording."""

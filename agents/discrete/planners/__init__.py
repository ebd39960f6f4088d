"""Ways to find the expected free energy G of what the agent can do next."""

"""The machinery that derives acting, batching and replay from an agent's three functions."""

"""How agents' functions are compiled. Whatever leans on the insides of JAX or XLA is here."""

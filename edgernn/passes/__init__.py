"""From a float model to an integer one, and other rewrites of graphs."""

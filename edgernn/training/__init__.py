"""From data to an ordinary `.keras` file. A task is one module; `fitting` and `saving` are common to all."""

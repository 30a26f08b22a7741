"""The graph language: one time step of a network, with explicit state. See docs/architecture.md."""

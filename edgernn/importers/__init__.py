"""Readers that turn a trained model into the graph language. They run no code from the model."""

"""Users' files as arrays. Nothing here imports TensorFlow."""

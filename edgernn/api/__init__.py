"""The verbs that the command line and `import edgernn` share. Each returns plain data."""

"""Opening an export folder and running it from Python."""

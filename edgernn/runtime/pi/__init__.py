"""`<name>.py`, which runs an export on a Raspberry Pi without edgernn. It is assembled from this package's modules."""

"""Searching for the best model that fits a budget on a target."""

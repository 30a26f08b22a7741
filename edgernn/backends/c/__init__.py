"""Standalone C99."""

"""The integer step as a TFLite flatbuffer, with its wrapper for TensorFlow Lite Micro."""

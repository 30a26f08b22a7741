"""The integer step as a TFLite flatbuffer, with its wrappers for TensorFlow Lite Micro and for a Raspberry Pi."""

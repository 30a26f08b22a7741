"""Each back end turns a model into the text or bytes of files, by their path in the export folder."""

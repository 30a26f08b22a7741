"""What each kind of layer computes, written once in the graph language for every importer."""

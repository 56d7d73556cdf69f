"""One parser per file format. None performs I/O, so they work on files and on git blobs."""

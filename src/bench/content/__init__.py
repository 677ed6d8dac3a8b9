"""Reading and writing files: YAML, CSV, git and stored blobs."""

"""`install --keep-names`: each server keeps its entry in the client, and its tools' names."""

"""Models behind HTTP: the connection, the wire formats, and the adapter."""

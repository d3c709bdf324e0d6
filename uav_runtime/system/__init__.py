"""The operating system's side: files, SQLite, TLS, sockets and the service loop."""

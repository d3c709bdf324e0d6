"""Where pictures come from: the task socket and the watched folder."""

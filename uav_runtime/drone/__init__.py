"""The onboard daemon: sockets, workers and sensors around the routing core."""

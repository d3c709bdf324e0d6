"""What `uav-sitl demo` and `uav-sitl fly` do and show."""

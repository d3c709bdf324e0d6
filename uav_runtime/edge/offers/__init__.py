"""What the edge hands out to the drones that follow it: its workloads, and the actor."""

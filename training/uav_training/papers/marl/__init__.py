"""The reproduction of Sacco et al., Sustainable Task Offloading in UAV Networks via MARL."""

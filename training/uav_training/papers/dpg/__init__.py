"""Cheng, Zhang and Liu's scheduler: "Dynamic Computation Offloading Based on Deep Reinforcement Learning"."""

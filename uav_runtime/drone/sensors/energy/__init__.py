"""The joules that local tasks cost: measured, derived from DVFS or assumed."""

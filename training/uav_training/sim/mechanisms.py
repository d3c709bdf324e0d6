"""Which of the router's mechanisms each kind of policy flies with."""

from dataclasses import fields, replace

from uav_runtime.routing.planner import Mechanisms

PRODUCT = Mechanisms()
FIXED = Mechanisms(**{field.name: False for field in fields(Mechanisms)})  # the first choice is final
PLAIN = replace(FIXED, mask=True)  # a rule that reads no rate pays for no probes
PUBLISHED = replace(FIXED, rate_probes=True)  # as their papers have them, with the rates that they read
RESCUED = replace(PRODUCT, turns=False)

"""Which of the router's mechanisms each kind of policy flies with."""

from dataclasses import fields, replace

from uav_runtime.routing.planner import Mechanisms

PRODUCT = Mechanisms()
FIXED = Mechanisms(**{field.name: False for field in fields(Mechanisms)})
PLAIN = replace(FIXED, mask=True)  # a rule that reads no rate pays for no probes
PUBLISHED = replace(FIXED, rate_probes=True)
RESCUED = replace(FIXED, mask=True, rescue=True, pool=True, rate_probes=True)

"""One view of the fleet, for the page, `status` and `doctor`."""

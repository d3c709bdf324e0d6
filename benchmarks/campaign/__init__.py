"""The fault campaign, which breaks a running fleet in every way that we know. The tests run its first round."""

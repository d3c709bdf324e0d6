"""A fixed, level ground with people on it, and a camera that pictures it from any pose.

It is the truth that the product's geometry is held against, so it imports nothing from the product.
"""

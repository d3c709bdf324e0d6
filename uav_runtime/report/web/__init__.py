"""The live page's server. It runs in a child process of the edge, so that no viewer can slow a drone."""

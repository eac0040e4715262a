"""The mathematics of attractor as a library."""

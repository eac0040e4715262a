"""Turns what the readers return into a data set, or into rows laid out like a model's training rows."""

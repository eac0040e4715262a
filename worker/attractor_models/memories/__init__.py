"""Memories that store their patterns directly."""

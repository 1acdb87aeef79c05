"""Helpers shared by the system tests and the benchmark scripts. Nothing here imports pytest."""

"""Faults in every part of the lab, while clients work through the VIP."""

"""Detectors, and the regions they find in photographs."""

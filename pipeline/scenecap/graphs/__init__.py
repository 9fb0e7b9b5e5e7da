"""Relation models, and the scene graphs they predict."""

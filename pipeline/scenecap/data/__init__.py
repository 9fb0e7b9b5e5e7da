"""Photographs, captions, annotations and words."""

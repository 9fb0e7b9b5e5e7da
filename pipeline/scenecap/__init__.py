"""Photographs and few captions to a trained captioner and honest result tables.

The Python API is in `scenecap.api`.
"""

__version__ = "0.1.0"

"""The captioner and its parts. Needs only torch and torch-geometric."""

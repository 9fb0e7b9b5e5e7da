"""One trainer and its objectives."""

"""Caption metrics, intervals, tables and figures."""

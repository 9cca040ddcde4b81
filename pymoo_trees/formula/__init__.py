"""The one formula type: its graph, parameters, values, units and description length. It compiles nothing."""

"""One module a figure, each with `draw(table) -> Figure`."""

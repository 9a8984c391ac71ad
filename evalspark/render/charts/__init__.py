"""Each plot, described once as plain marks. `plots` draws them in matplotlib, `svg` on the page."""

"""Tables of formatted cells, which the terminal and the page both show."""

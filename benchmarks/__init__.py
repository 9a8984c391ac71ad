"""Speed, memory and interval coverage, measured. Run `make bench`."""

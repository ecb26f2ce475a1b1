"""kstale on Windows Python, under Wine. `make test-windows` runs these."""

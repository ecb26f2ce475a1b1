"""kstale against published operators. Only `make test-operators` runs these."""

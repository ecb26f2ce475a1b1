"""Why an object has not reached its spec: `kstale why`."""

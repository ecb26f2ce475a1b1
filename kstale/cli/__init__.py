"""The command line.

Each module in `commands/` parses its flags, calls the package of the same name, and hands the
report to `output/`. They import that work lazily, to keep `--help` fast. `main.py` alone turns an
ending into an exit code.
"""

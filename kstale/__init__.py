"""kstale's modules are internal. Its interface is the command line."""

__version__ = "0.1.0"

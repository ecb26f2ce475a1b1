"""kstale's modules are internal. Its interface is the command line."""

__version__ = "0.2.0"

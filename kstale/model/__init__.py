"""The things that kstale reasons about. No I/O."""

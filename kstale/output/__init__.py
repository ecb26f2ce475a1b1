"""Reports as text, JSON and graphs.

Each command has a module that draws its report on a `Page`, which escapes all text. JSON and YAML
are the report's own fields, so the formats cannot disagree.
"""

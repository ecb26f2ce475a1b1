"""What each command reports. A report's fields are its JSON, so renaming one breaks scripts.

The code that decides fills these in, and `output/` draws them. A field marked `Internal` is not
published. For findings and problems, `output/documents.py` picks the fields.
"""

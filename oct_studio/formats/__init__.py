"""One module per file format, and the journal that protects unsaved edits."""

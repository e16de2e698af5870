"""A reader for each format of scan or thickness map."""

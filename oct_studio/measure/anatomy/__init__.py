"""Where things are in the fundus: the disc, the fovea, the axis between them, and how two visits align."""

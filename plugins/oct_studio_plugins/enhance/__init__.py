"""Enhance B-scans as in Devalla et al., "Towards label-free 3D segmentation of OCT images of the ONH"."""

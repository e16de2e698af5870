"""ONH-Net: the 3D segmentation framework of Devalla et al."""

"""The Classify plugin: how likely an eye is to have glaucoma (Muhammad et al. 2017)."""

"""What models share: device choice, cards and weights, the training loop."""

"""Models of biases alone, on whose residuals other models work."""

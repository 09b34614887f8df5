"""What the factor models share: prediction, fold-in, ridge solutions and parallel gradient descent."""

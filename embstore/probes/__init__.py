"""Token finders, sampling, folds, classifiers, scores and figures."""

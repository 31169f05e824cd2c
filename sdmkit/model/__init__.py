"""DeepMaxent: the estimator, its training, calibration and storage."""

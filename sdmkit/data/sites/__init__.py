"""From records and covariates to the sites that a model is fitted on."""

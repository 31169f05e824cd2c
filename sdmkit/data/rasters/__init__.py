"""From files to one lazy cube of covariates, and its values at points."""

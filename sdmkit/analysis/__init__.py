"""What a model learned, and how well."""

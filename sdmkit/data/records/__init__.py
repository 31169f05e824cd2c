"""From files to records and surveys."""

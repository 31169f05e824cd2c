"""What every layer uses. It needs no GDAL, torch or R."""

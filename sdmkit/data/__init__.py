"""Records, rasters and the tables made from them."""

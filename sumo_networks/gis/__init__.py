"""Buildings from GeoJSON, GeoPackage, shapefiles and GeoParquet."""

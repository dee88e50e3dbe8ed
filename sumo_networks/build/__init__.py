"""Making a site out of any source."""

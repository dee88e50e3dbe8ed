"""Path gains from Sionna RT: the scene that it opens, the tracing, and the gains that a site keeps."""

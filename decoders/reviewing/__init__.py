"""The labelling page: its server, and the labels file that it keeps."""

"""From a SOURCE (a folder, a file, a manifest or a published list) to clips with their labels, groups and splits."""

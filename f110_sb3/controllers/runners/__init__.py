"""Where a controller's episodes run: in worker processes, in this process or as programs."""

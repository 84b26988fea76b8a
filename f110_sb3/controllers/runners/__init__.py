"""Where a controller's episodes run: in this process, in workers or as programs."""

"""Registration, segmentation, defacing and quality metrics on images in memory."""

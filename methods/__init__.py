"""Arrays and images in, arrays and images out."""

"""The packaged templates and atlases."""

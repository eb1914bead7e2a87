"""Figures and self-contained HTML, from finished results."""

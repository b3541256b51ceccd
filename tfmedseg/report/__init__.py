"""Tables for papers, and self-contained pages."""

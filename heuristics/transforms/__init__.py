"""IR rewrites: function merging, branch fusion, outlining and speculation."""

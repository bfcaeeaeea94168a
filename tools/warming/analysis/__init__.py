"""Reports on how past calls were written. No turn uses them."""

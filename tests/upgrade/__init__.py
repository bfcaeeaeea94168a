"""What earlier releases stored still opens. Each `format_N` folder was made by one of them."""

"""`explain`: from a controller's failures to the calls and the lines that cause them."""

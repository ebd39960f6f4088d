"""The methods of estimation."""

"""How both indexes are updated in pieces, and saved."""

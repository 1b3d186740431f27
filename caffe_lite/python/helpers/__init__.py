"""The functions that `brew` offers, before argument scopes apply."""

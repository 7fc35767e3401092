"""Who is who and what each room is like: read from the server when needed, and kept in the store."""

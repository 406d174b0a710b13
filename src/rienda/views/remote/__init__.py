"""A session in a browser: a page for a driver on a phone, and for watchers who are not trusted."""

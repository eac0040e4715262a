"""Starts and supervises the server, the API and the workers as child processes, importing none of them."""

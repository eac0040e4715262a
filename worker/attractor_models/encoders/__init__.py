"""Models that learn a code and its inverse. Each is a memory too."""

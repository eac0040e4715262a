"""One module a job kind, named after it, whose `run` takes a spec and a Context and gives an Output."""

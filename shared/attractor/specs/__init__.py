"""What a user may ask for. Each kind, model, damage and bound is a pydantic class in a module here."""

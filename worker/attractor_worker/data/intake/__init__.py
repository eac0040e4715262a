"""From what the readers give to a data set, or to rows laid out as a model's own were."""

"""What stands between rows in their own units and a model: scaling, categories and damage."""

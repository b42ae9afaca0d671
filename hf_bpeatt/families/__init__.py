"""The kinds of model. A family is the only code that knows how its model is built, loaded and run."""

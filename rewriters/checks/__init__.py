"""The checks of `review`. Each narrows a rule's finder by estimates from the source, in place of a profile."""

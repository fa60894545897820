"""What is known about words: synonyms, tags, inflection and stop words."""

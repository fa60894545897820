"""Words and phrases that decide a model's answer although they do not carry the label."""

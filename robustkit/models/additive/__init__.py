"""The classifiers of Jain & Wallace (2019): an encoder, pooled by one layer of additive attention.

They are transformers models, so they save, load and are attacked as any checkpoint is.
"""

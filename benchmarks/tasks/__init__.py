"""The presets for language models, classifiers, autoencoders and captioners, each trained on real data."""

name: sample_factory
